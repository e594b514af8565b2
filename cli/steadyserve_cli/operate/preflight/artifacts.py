"""Looks for each archive, image and model package that the app's models name."""

import re

from botocore.exceptions import ClientError

from steadyserve_cli.operate.account import Json, code_of, ignoring, is_denied
from steadyserve_cli.operate.diagnosis import ERROR, WARNING
from steadyserve_cli.operate.endpoints.containers import definitions_of, model_data_of
from steadyserve_cli.operate.preflight.plan import Plan
from steadyserve_cli.operate.preflight.templates import COMPONENT, Resource, is_later
from steadyserve_control.spec.names import UNPUBLISHED_PREFIX

_OURS = "Custom::Steadyserve"
_ECR_IMAGE = re.compile(
    r"(?P<registry>\d{12})\.dkr[.-]ecr(?:-fips)?\.(?P<region>[a-z0-9-]+)\.[^/]+/(?P<repository>[^:@]+)"
    r"(?::(?P<tag>[^@]+))?(?:@(?P<digest>.+))?"
)
_S3_URL = re.compile(r"https://(?:(?P<bucket>.+)\.)?s3[.-][^/]*amazonaws\.com(?:\.cn)?/(?P<rest>.*)")


def check_artifacts(plan: Plan) -> None:
    settled: set[str] = set()
    for copy in plan.resources(f"{_OURS}ModelWithHandlers"):
        with plan.reading(f"the archive of {copy.label}"):
            settled.add(copy.get("Destination"))
            _Artifacts(plan, copy, settled).archive(copy.get("Source"))
    for lookup in plan.resources(f"{_OURS}TrainingJobArtifact"):
        with plan.reading(f"the training job of {lookup.label}"):
            _Artifacts(plan, lookup, settled).training_job(lookup.get("TrainingJobName"))
    for model in plan.resources("AWS::SageMaker::Model", COMPONENT):
        with plan.reading(f"the containers of {model.label}"):
            for container in _containers(model):
                _Artifacts(plan, model, settled).container(container)


class _Artifacts:
    """What one resource names. `settled` has the addresses that need no further look."""

    def __init__(self, plan: Plan, owner: Resource, settled: set[str]) -> None:
        self._plan, self._assembly, self._owner, self._settled = plan, owner.stack.assembly, owner, settled

    def container(self, container: Json) -> None:
        if image := container.get("Image"):
            with self._plan.reading(f"the image {image}"):
                self._image(image)
        if package := container.get("ModelPackageName"):
            with self._plan.reading(f"the model package {package}"):
                self._package(package)
        if uri := model_data_of(container):
            is_prefix = container.get("ModelDataSource", {}).get("S3DataSource", {}).get("S3DataType") == "S3Prefix"
            self.archive(uri, is_prefix=is_prefix, may_be_empty=container.get("Mode") == "MultiModel")

    def _is_new(self, address: str) -> bool:
        """Tell whether an address is still to be looked up. What our own resources make is checked at its source."""
        if address in self._settled or _OURS in address:
            return False
        self._settled.add(address)
        if is_later(address):
            message = f"{address} is known only during the deploy, which must then also put the model or image there"
            self._plan.report(WARNING, "made-by-deploy", self._owner.label, message)
        return not is_later(address)

    def archive(self, uri: str, *, is_prefix: bool = False, may_be_empty: bool = False) -> None:
        if not self._is_new(uri):
            return
        if url := _S3_URL.fullmatch(uri):
            uri = "s3://" + "/".join(filter(None, url.group("bucket", "rest")))
        bucket, _, key = uri.removeprefix("s3://").partition("/")
        if uri.startswith(UNPUBLISHED_PREFIX):
            fault = "its training pipeline has published no model yet; run `steadyserve train`, or give it a fallback"
            self._error(fault)
        elif key in self._assembly.files:
            if (source := self._assembly.files[key]) and not source.exists():
                self._error(f"{source} is gone; run `cdk synth` again")
        else:
            with self._plan.reading(uri):
                if self._bucket_is_here(uri, bucket) and not may_be_empty:
                    (self._prefix if is_prefix else self._object)(uri, bucket, key)

    def _bucket_is_here(self, uri: str, bucket: str) -> bool:
        try:
            response = self._plan.account.client("s3").head_bucket(Bucket=bucket)
        except ClientError as error:
            if code_of(error) in ("404", "NoSuchBucket"):
                self._error(f"the bucket of {uri} does not exist; check its name")
                return False
            # S3 names a bucket's region even to a caller who may not list it.
            response = dict(error.response)
            if not _region_in(response) and not is_denied(error):
                raise
        region = _region_in(response)
        if region is None:
            self._plan.account.note_unread(f"the region of the bucket {bucket}", "S3 did not name it")
        elif region != self._plan.region:
            self._elsewhere(uri, region, "copy it to a bucket there")
        return region in (None, self._plan.region)

    def _object(self, uri: str, bucket: str, key: str) -> None:
        try:
            head = self._plan.account.client("s3").head_object(Bucket=bucket, Key=key)
        except ClientError as error:
            if code_of(error) not in ("404", "NoSuchKey"):
                error.add_note("without s3:ListBucket, S3 says this of a missing object too")
                raise
            self._error(f"{uri} does not exist; upload it, or correct model_data")
            return
        is_cold = head.get("StorageClass") in ("GLACIER", "DEEP_ARCHIVE") or "ArchiveStatus" in head
        if head["ContentLength"] == 0:
            self._error(f"{uri} is empty; upload it again")
        elif is_cold and 'ongoing-request="false"' not in head.get("Restore", ""):
            self._error(f"{uri} is in cold storage; restore it first")

    def _prefix(self, uri: str, bucket: str, key: str) -> None:
        found = self._plan.account.every("s3", "list_objects_v2", "Contents", Bucket=bucket, Prefix=key)
        keys = [each["Key"] for each in found]
        folders = [each for each in keys if each.endswith("/")]
        if len(keys) == len(folders):
            self._error(f"nothing is under {uri}; upload the model, or correct model_data")
        elif folders:
            fault = f"s3://{bucket}/{folders[0]} is a folder object, as S3's console makes, on which SageMaker fails"
            self._error(f"{fault}; delete each key that ends in a slash", "folder-object")

    def _image(self, uri: str) -> None:
        if not self._is_new(uri) or uri.rpartition(":")[2] in self._assembly.image_tags:
            return
        if (image := _ECR_IMAGE.fullmatch(uri)) is None:
            message = f"{uri} is not in ECR, so only SageMaker, inside the VPC, can look for it"
            self._plan.report(WARNING, "unconfirmed-image", self._owner.label, message)
            return
        if image["region"] != self._plan.region:
            self._elsewhere(uri, image["region"], "push it to a repository there")
            return
        wanted = {"imageDigest": image["digest"]} if image["digest"] else {"imageTag": image["tag"] or "latest"}
        try:
            # Unlike DescribeImages, this is allowed wherever pulling is, which includes AWS's own registries.
            found = self._plan.account.client("ecr").batch_get_image(
                registryId=image["registry"], repositoryName=image["repository"], imageIds=[wanted]
            )
        except ClientError as error:
            if code_of(error) != "RepositoryNotFoundException":
                raise
            if image["registry"] == self._owner.stack.account_id:
                self._error(f"the repository of {uri} does not exist; push the image", "missing-image")
            else:
                message = f"the account {image['registry']} shows no repository for {uri}; check the address"
                self._plan.report(WARNING, "unconfirmed-image", self._owner.label, message)
            return
        failures = {failure["failureCode"] for failure in found.get("failures", [])}
        if failures - {"ImageNotFound", "InvalidImageTag", "InvalidImageDigest", "ImageTagDoesNotMatchDigest"}:
            self._plan.account.note_unread(f"the image {uri}", ", ".join(sorted(failures)))
        elif not found.get("images"):
            self._error(f"{uri} does not exist; push it, or correct its tag", "missing-image")

    def _package(self, name: str) -> None:
        if not self._is_new(name):
            return
        if name.startswith("arn:") and (region := name.split(":")[3]) != self._plan.region:
            self._elsewhere(name, region, "register the model there")
        elif (package := self._describe(name, "describe_model_package", ModelPackageName=name)) is not None:
            if (approval := package.get("ModelApprovalStatus", "Approved")) != "Approved":
                message = f"{name} is {approval}, and SageMaker is known to refuse such a package; approve it"
                self._plan.report(WARNING, "not-approved", self._owner.label, message)
            is_ours = f":{self._owner.stack.account_id}:" in package["ModelPackageArn"]
            if is_ours and not package.get("CertifyForMarketplace"):
                for container in package.get("InferenceSpecification", {}).get("Containers", []):
                    self.container(container)

    def training_job(self, name: str) -> None:
        if self._is_new(name) and (
            job := self._describe(f"the training job {name}", "describe_training_job", TrainingJobName=name)
        ):
            if job["TrainingJobStatus"] == "Completed":
                self.archive(job["ModelArtifacts"]["S3ModelArtifacts"])
            else:
                message = f"the training job {name} is {job['TrainingJobStatus']}; name one that has completed"
                self._error(message)

    def _describe(self, what: str, operation: str, **name: str) -> Json | None:
        with ignoring(lambda error: code_of(error) in ("ValidationException", "ResourceNotFound")):
            return dict(getattr(self._plan.account.client("sagemaker"), operation)(**name))
        self._error(f"{what} is not in {self._plan.region}; check its name")
        return None

    def _error(self, message: str, code: str = "missing-archive") -> None:
        self._plan.report(ERROR, code, self._owner.label, message)

    def _elsewhere(self, what: str, region: str, fix: str) -> None:
        message = f"{what} is in {region}, and SageMaker needs it in {self._plan.region}; {fix}"
        self._error(message, "other-region")


def _containers(resource: Resource) -> list[Json]:
    if resource.type != COMPONENT:
        return definitions_of({key: resource.get(key, []) for key in ("PrimaryContainer", "Containers")})
    specifications = [resource.get("Specification", {}), *resource.get("Specifications", [])]
    return [each["Container"] for each in specifications if "Container" in each]


def _region_in(response: Json) -> str | None:
    headers = response.get("ResponseMetadata", {}).get("HTTPHeaders", {})
    region: str | None = response.get("BucketRegion") or headers.get("x-amz-bucket-region")
    return region
