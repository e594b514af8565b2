import json
from tarfile import LNKTYPE, SYMTYPE

import pytest
from aws_cdk import App, Environment, SecretValue, Stack
from aws_cdk import aws_s3 as s3
from aws_cdk import aws_secretsmanager as secretsmanager

import steadyserve as ss
from tests.support.cdk.building import IMAGE, KINDS, files_of, packed_path
from tests.support.cdk.frameworks import FRAMEWORKS, framework_model, hosted
from tests.support.cdk.templates import (
    allowed,
    flat,
    new_stack,
    only,
    properties,
    template_of,
    warning_ids,
    warnings_of,
)
from tests.support.files import archive_of, write_files
from tests.support.saved_models import expecting

MODEL_FN = b"def model_fn(model_dir): ...\n"
BOOSTER = b'{"learner":{}}'
SCRIPTED, STATE_DICT = b"PK\x03\x04 model/data/0", b"PK\x03\x04 model/data.pkl collections OrderedDict"
BERT = {"model_type": "bert", "max_position_embeddings": 512, "id2label": {"0": "a"}, "label2id": {"a": 0}}
CLASSIFIER = json.dumps({"architectures": ["BertForSequenceClassification"], **BERT}).encode()
PRETRAINED = {"config.json": CLASSIFIER, "model.safetensors": b"weights", "tokenizer.json": b"{}"}
SHARDED = {**PRETRAINED, "model.safetensors.index.json": b'{"weight_map": {"a": "model-2.safetensors"}}'}
MISTRALS = {"params.json": b"{}", "consolidated.safetensors": b"weights", "tekken.json": b"{}"}
ON_THE_HUB = ["HuggingFaceModel", "TeiModel", "VllmModel"]
SECRET = "{{resolve:secretsmanager:hub:SecretString:::}}"


def container_of(stack):
    return flat(only(template_of(stack), "SageMaker::Model"))["PrimaryContainer"]


@pytest.fixture
def script(tmp_path):
    return write_files(tmp_path / "src", {"serve.py": MODEL_FN}) / "serve.py"


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("name", FRAMEWORKS)
def test_each_takes_the_same_few_lines_on_every_kind_of_endpoint(name, kind):
    stack = new_stack(env=Environment(region="us-east-1"))
    with expecting("needs a GPU" if (name, kind) == ("VllmModel", "serverless") else None):
        hosted(stack, kind, framework_model(stack, name), FRAMEWORKS[name].instance_type)
        container = container_of(stack)
        account, _, image = container["Image"].partition(".dkr.ecr.us-east-1.amazonaws.com/")
        assert account == ("683313688378" if name in ("XGBoostModel", "SklearnModel", "TeiModel") else "763104351884")
        repository = f"arn:<AWS::Partition>:ecr:us-east-1:{account}:repository/{image.partition(':')[0]}"
        assert ("ecr:BatchGetImage", repository) in allowed(template_of(stack))
        environment = container.get("Environment", {})
        if name in ("XGBoostModel", "SklearnModel", "PyTorchModel", "HuggingFaceModel"):
            assert environment.get("SAGEMAKER_MODEL_SERVER_TIMEOUT") == ("3600" if kind == "async" else None)
            assert environment.get("SAGEMAKER_MODEL_SERVER_WORKERS") == ("1" if kind == "serverless" else None)


def test_frameworks_in_one_stack_with_no_region_each_find_their_own_registry(stack):
    for name in ("TensorFlowModel", "XGBoostModel"):
        framework_model(stack, name, id=name)
    template = template_of(stack)
    maps = [each["PrimaryContainer"]["Image"]["Fn::Join"][1][0] for each in properties(template, "SageMaker::Model")]
    accounts = [template["Mappings"][each["Fn::FindInMap"][0]]["eu-west-1"]["account"] for each in maps]
    assert accounts == ["763104351884", "141502667606"]


@pytest.mark.parametrize(
    ("name", "files", "complaint"),
    [
        ("XGBoostModel", {"model.json": BOOSTER, "notes/README.md": b"x", ".keep": b""}, None),
        ("XGBoostModel", {"xgboost-model": b"\x80\x04 xgboost.core Booster"}, None),
        ("XGBoostModel", {"model.json": BOOSTER, "features.json": b'{"a": 1}'}, "'features.json', which is no booster"),
        ("XGBoostModel", {"model.pkl": b"\x80\x04 xgboost.sklearn XGBClassifier"}, "no booster"),
        ("XGBoostModel", {"model.joblib": b"x^ compressed"}, "no booster"),
        ("XGBoostModel", {"dump.json": b'[{"nodeid": 0}]'}, "no booster"),
        ("XGBoostModel", {"model/model.json": BOOSTER}, "it has 'model/model.json'"),
        ("SklearnModel", {"model.joblib": b"x"}, "give entry_point"),
        ("SklearnModel", {"model.joblib": b"x", "code/inference.py": MODEL_FN}, None),
        ("SklearnModel", {"model.joblib": b"x", "code/inference.py": b"def input_fn(): ..."}, "define model_fn"),
        ("PyTorchModel", {"ranker.pth": SCRIPTED}, None),
        ("PyTorchModel", {"model.pt": SCRIPTED, "optimizer.pt": STATE_DICT}, None),
        ("PyTorchModel", {"a.pt": SCRIPTED, "b.pt": SCRIPTED}, "loads one"),
        ("PyTorchModel", {"model.pt": STATE_DICT}, "not TorchScript"),
        ("PyTorchModel", {"model.pt": STATE_DICT, "code/inference.py": MODEL_FN}, None),
        ("PyTorchModel", {"model.pt": STATE_DICT, "code/inference.py": b"def input_fn(): ..."}, "not TorchScript"),
        ("PyTorchModel", {"model.pt": SCRIPTED, "v1/code/inference.py": MODEL_FN}, "never looks"),
        ("PyTorchModel", {"model.onnx": b"x"}, "no .pt or .pth file"),
        ("HuggingFaceModel", {**PRETRAINED, "config.json": b'{"architectures": ["BertModel"]}'}, "give task"),
        ("HuggingFaceModel", {**PRETRAINED, "config.json": b'{"archi'}, "is not JSON"),
        *((name, PRETRAINED, None) for name in ON_THE_HUB),
        *((name, {"config.json": CLASSIFIER, "training_args.bin": b"x"}, "no weights") for name in ON_THE_HUB),
        *((name, {f"bert/{key}": x for key, x in PRETRAINED.items()}, "'bert/config.json'") for name in ON_THE_HUB),
        ("TeiModel", {"config.json": b"{}", "pytorch_model.bin": b""}, "which is empty"),
        ("TeiModel", {**PRETRAINED, "pytorch_model.bin": b""}, None),
        ("VllmModel", {"config.json": b"{}", "model-00002-of-00003.safetensors": b"x"}, "1 of the 3 files"),
        ("VllmModel", MISTRALS, None),
        ("VllmModel", {**SHARDED, **MISTRALS}, None),
        ("VllmModel", {**SHARDED, "params.json": b"{}"}, "lacks 'model-2.safetensors'"),
        ("VllmModel", {"params.json": b"{}", "consolidated-00001-of-00002.safetensors": b"x"}, "1 of the 2 files"),
        ("VllmModel", {**MISTRALS, "consolidated.safetensors.index.json": b'{"weight_map": {"a": "b"}}'}, "lacks 'b'"),
        ("VllmModel", {**PRETRAINED, "consolidated.safetensors.index.json": b'{"weight_map": {"a": "b"}}'}, None),
        ("HuggingFaceModel", {**MISTRALS, "config.json": CLASSIFIER}, "no weights"),
        *((name, SHARDED, "lacks 'model-2.safetensors'") for name in ON_THE_HUB),
    ],
)
def test_a_layout_that_the_image_would_not_load_is_refused(stack, tmp_path, name, files, complaint):
    source = archive_of(tmp_path / "m.tgz", files)
    with expecting(complaint):
        framework_model(stack, name, model_data=source)
        assert files_of(packed_path(tmp_path / "out")) == files
        assert warnings_of(stack) == []


PICKLED = b"\x80\x04 xgboost.core Booster handle bytearray "


@pytest.mark.parametrize(
    ("content", "version", "warnings"),
    [
        (b"binf\0\0", "3.2-0", ["oldBoosterFormat"]),
        (PICKLED + b"CONFIG-offset:t\2\0\0binf", "3.2-0", ["oldBoosterFormat"]),
        (PICKLED + b'{"Config":{"learner":{', "3.2-0", ["oldBoosterFormat"]),
        (PICKLED + b"{L\0\0\0\0\0\0\0\6Config", "3.2-0", []),
        (PICKLED + b'{"Config":{"learner":{', "3.0-5", []),
        (b"binf\0\0", "1.7-1", []),
        (PICKLED + b"{L\0\0\0\0\0\0\0\6Config", "1.5-1", ["newBoosterFormat"]),
    ],
)
def test_a_booster_in_a_format_that_the_image_lacks_draws_a_warning(stack, tmp_path, content, version, warnings):
    folder = write_files(tmp_path / "m", {"xgboost-model": content})
    framework_model(stack, "XGBoostModel", model_data=folder, framework_version=version)
    assert warning_ids(stack) == warnings


@pytest.mark.parametrize(("kind", "warnings"), [(SYMTYPE, ["symbolicLinks"]), (LNKTYPE, [])])
def test_a_symbolic_link_in_an_archive_draws_a_warning(stack, tmp_path, kind, warnings):
    source = archive_of(tmp_path / "m.tgz", {"store/a": BOOSTER}, links=[("model.json", kind, "store/a")])
    framework_model(stack, "XGBoostModel", model_data=source)
    assert warning_ids(stack) == warnings


def test_an_empty_file_is_no_model(stack, tmp_path, script):
    empty = write_files(tmp_path, {"model.joblib": b""}) / "model.joblib"
    with expecting("is empty"):
        framework_model(stack, "SklearnModel", model_data=empty, entry_point=script)


@pytest.mark.parametrize("name", FRAMEWORKS)
def test_a_misspelt_keyword_is_answered_with_the_right_one(stack, name):
    with pytest.raises(TypeError, match="use one of environment"):
        framework_model(stack, name, enviroment={})


def test_a_pickle_is_never_loaded(stack, tmp_path, script):
    trap = f"cos\nmkdir\n(V{tmp_path / 'ran'}\ntR.".encode()
    source = write_files(tmp_path / "m", {"model.pkl": trap}) / "model.pkl"
    framework_model(stack, "SklearnModel", model_data=source, entry_point=script)
    assert files_of(packed_path(tmp_path / "out")) == {"model.pkl": trap, "code/inference.py": MODEL_FN}
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("name", "props", "instance_type", "warning"),
    [
        ("XGBoostModel", {}, "ml.g5.xlarge", "idle GPUs"),
        ("SklearnModel", {}, "ml.c5.xlarge", "must hold code/inference.py"),
        ("PyTorchModel", {}, "ml.c5.xlarge", "None of its versions"),
        ("XGBoostModel", {"framework_version": "3.0"}, "ml.c5.xlarge", "Move to 3.2-0"),
        ("VllmModel", {"framework_version": "2.5"}, "ml.g5.xlarge", "Move to 2.6"),
    ],
)
def test_what_is_risky_draws_a_warning(stack, name, props, instance_type, warning):
    hosted(stack, "variant", framework_model(stack, name, **props), instance_type)
    assert warning in " ".join(warnings_of(stack, ignoring=()))


def test_tensorflows_limit_on_a_prediction_is_named_where_users_expect_an_hour(stack):
    hosted(stack, "async", framework_model(stack, "TensorFlowModel"))
    (warning,) = warnings_of(stack, ignoring=())
    assert "after 30 seconds" in warning


@pytest.mark.parametrize(
    ("name", "instance_type", "complaint"),
    [
        ("VllmModel", "ml.c5.xlarge", "needs a GPU"),
        ("VllmModel", "ml.p3.2xlarge", "does not support"),
        ("TeiModel", "ml.p3.2xlarge", "does not support"),
        ("TeiModel", "ml.c7g.xlarge", "Graviton"),
        ("XGBoostModel", "ml.c7g.xlarge", "1.5-1"),
        ("PyTorchModel", "ml.g7e.2xlarge", "Blackwell"),
        ("HuggingFaceModel", "ml.inf2.xlarge", "accelerator"),
    ],
)
def test_hardware_that_the_image_cannot_use_is_refused(stack, name, instance_type, complaint):
    with expecting(complaint):
        hosted(stack, "variant", framework_model(stack, name), instance_type)


class TestHandlers:
    @pytest.mark.parametrize("model_data", ["s3://models/a.tar.gz", "s3://models/a/"])
    @pytest.mark.parametrize("name", ["XGBoostModel", "SklearnModel"])
    def test_an_image_that_can_downloads_them_so_no_lambda_is_needed(self, stack, tmp_path, script, name, model_data):
        hosted(stack, "component", framework_model(stack, name, model_data=model_data, entry_point=script))
        environment, template = container_of(stack)["Environment"], template_of(stack)
        assert environment["SAGEMAKER_PROGRAM"] == "inference.py"
        assert files_of(packed_path(tmp_path / "out")) == {"inference.py": MODEL_FN}
        code = environment["SAGEMAKER_SUBMIT_DIRECTORY"].replace("s3://", "arn:<AWS::Partition>:s3:::")
        assert all(code in str(flat(policy)) for policy in properties(template, "IAM::Policy"))
        assert not properties(template, "Lambda::Function")

    @pytest.mark.parametrize(("name", "props"), [("PyTorchModel", {}), ("SklearnModel", {"network_isolation": True})])
    def test_otherwise_they_go_into_a_copy_of_the_archive(self, stack, script, name, props):
        framework_model(stack, name, entry_point=script, **props)
        (copy,) = [each for each in template_of(stack)["Resources"].values() if each["Type"].startswith("Custom::")]
        assert copy["Properties"]["Layout"] == "AsGiven"
        assert container_of(stack)["ModelDataUrl"] == flat(copy["Properties"]["Destination"])
        assert container_of(stack)["Environment"]["SAGEMAKER_SUBMIT_DIRECTORY"] == "/opt/ml/model/code"

    def test_a_prefix_cannot_take_them(self, stack, script):
        with expecting("upload the handlers there"):
            framework_model(stack, "PyTorchModel", model_data="s3://models/a/", entry_point=script)

    def test_with_a_model_from_the_hub_they_are_the_whole_archive(self, stack, tmp_path, script):
        framework_model(stack, "VllmModel", model_data=None, model_id="Qwen/Qwen3-8B", entry_point=script)
        environment = container_of(stack)["Environment"]
        assert environment["SM_VLLM_MODEL"] == "Qwen/Qwen3-8B"
        assert list(files_of(packed_path(tmp_path / "out"))) == [environment["CUSTOM_SCRIPT_FILENAME"]]

    @pytest.mark.parametrize(
        ("name", "code", "complaint"),
        [
            ("XGBoostModel", "def input_fn(): ...", "define model_fn"),
            ("PyTorchModel", "def input_fn(): ...\ndef transform_fn(): ...", "not both"),
            ("HuggingFaceModel", "def handler(data, context): ...", "define any of model_fn"),
        ],
    )
    def test_a_script_that_breaks_the_contract_is_refused(self, stack, script, name, code, complaint):
        script.write_text(code)
        with expecting(complaint):
            framework_model(stack, name, entry_point=script)


class TestPrefix:
    @pytest.mark.parametrize("kind", ["variant", "async", "component"])
    def test_another_stack_gets_the_weights_and_every_role_may_read_them(self, kind):
        app = App()
        models, serving = Stack(app, "Models"), Stack(app, "Serving")
        hosted(serving, kind, ss.Model(models, "Model", image_uri=IMAGE, model_data="s3://weights/chat/"))
        source = {"S3Uri": "s3://weights/chat/", "S3DataType": "S3Prefix", "CompressionType": "None"}
        assert container_of(serving) == {"Image": IMAGE, "ModelDataSource": {"S3DataSource": source}}
        for each in (models, serving) if kind == "component" else (models,):
            assert ("s3:GetObject", "arn:<AWS::Partition>:s3:::weights/chat/*") in allowed(template_of(each))
            assert ("s3:ListBucket", "arn:<AWS::Partition>:s3:::weights") in allowed(template_of(each))

    def test_its_bucket_may_be_a_token(self, stack):
        framework_model(stack, "TeiModel", model_data=s3.Bucket(stack, "B").s3_url_for_object("bge/"))
        assert container_of(stack)["ModelDataSource"]["S3DataSource"]["S3Uri"] == "s3://<B08E7C7AF>/bge/"
        assert container_of(stack)["Environment"] == {"HF_MODEL_ID": "/opt/ml/model"}

    def test_a_serverless_endpoint_cannot_read_one(self, stack):
        with expecting("serverless endpoint cannot read"):
            hosted(stack, "serverless", framework_model(stack, "PyTorchModel", model_data="s3://models/a/"))

    @pytest.mark.parametrize("uri", ["s3://weights/chat", "s3://weights/chat/model.safetensors"])
    def test_what_is_neither_an_archive_nor_a_prefix_is_refused(self, stack, uri):
        with expecting("a prefix that ends in /"):
            framework_model(stack, "VllmModel", model_data=uri)


class TestHub:
    @pytest.mark.parametrize(
        ("name", "variables"),
        [
            ("HuggingFaceModel", ("HF_MODEL_ID", "HF_MODEL_REVISION", "HF_API_TOKEN")),
            ("TeiModel", ("HF_MODEL_ID", "HF_MODEL_REVISION", "HF_TOKEN")),
            ("VllmModel", ("SM_VLLM_MODEL", "SM_VLLM_REVISION", "HF_TOKEN")),
        ],
    )
    def test_each_image_gets_its_own_variables_and_only_a_reference_to_the_token(self, stack, name, variables):
        token = SecretValue.secrets_manager("hub")
        framework_model(stack, name, model_data=None, model_id="org/model", revision="1f2e", hub_token=token)
        container = container_of(stack)
        assert container["Environment"] == dict(zip(variables, ("org/model", "1f2e", SECRET), strict=True))
        assert set(container) == {"Image", "Environment"}

    def test_a_secret_of_the_stack_will_do(self, stack):
        token = secretsmanager.Secret(stack, "Hub").secret_value
        framework_model(stack, "TeiModel", model_data=None, model_id="gpt2", hub_token=token)
        assert container_of(stack)["Environment"]["HF_TOKEN"].startswith("{{resolve:secretsmanager:<Hub")

    @pytest.mark.parametrize("name", ON_THE_HUB)
    def test_the_id_may_also_come_as_a_variable(self, stack, name):
        framework_model(stack, name, model_data=None, environment={"HF_MODEL_ID": "org/model"})
        assert set(container_of(stack)["Environment"].values()) == {"org/model"}

    @pytest.mark.parametrize(
        "props",
        [
            lambda: {"hub_token": "hf_secret"},
            lambda: {"hub_token": SecretValue.unsafe_plain_text("hf_secret")},
            lambda: {"environment": {"HF_TOKEN": "hf_secret"}},
            lambda: {"environment": {"HUGGING_FACE_HUB_TOKEN": "hf_secret"}},
            lambda: {"environment": {"AUTHORIZATION": "Bearer hf_secret" + "x" * 28}},
            lambda: {"environment": {"HF_TOKEN": "hf_secret"}, "hub_token": SecretValue.secrets_manager("hub")},
            lambda: {"engine_options": {"hf_token": "hf_secret"}},
        ],
    )
    def test_a_plain_token_is_refused_and_not_repeated(self, stack, props):
        with pytest.raises(ValueError, match="hub_token") as refusal:
            framework_model(stack, "VllmModel", **props())
        assert "hf_secret" not in str(refusal.value)

    def test_a_secure_string_parameter_is_refused_since_cloudformation_would(self, stack):
        with expecting("keep the value in Secrets Manager"):
            framework_model(stack, "TeiModel", hub_token=SecretValue.ssm_secure("hub"))

    def test_a_model_of_any_image_only_draws_a_warning_for_one(self, stack):
        ss.Model(stack, "Model", image_uri=IMAGE, environment={"HF_TOKEN": "hf_secret"})
        assert "HF_TOKEN is plain text" in warnings_of(stack)[0]

    @pytest.mark.parametrize(
        ("props", "complaint"),
        [
            ({"model_data": None}, "exactly one"),
            ({"model_id": "org/model"}, "exactly one"),
            ({"environment": {"HF_MODEL_ID": "org/model"}}, "exactly one"),
            ({"model_data": "Qwen/Qwen3-8B"}, "model_id='Qwen/Qwen3-8B'"),
            ({"model_data": None, "model_id": "https://huggingface.co/gpt2"}, "give an id"),
            ({"model_data": None, "model_id": "gpt2", "network_isolation": True}, "copy the model to S3"),
            ({"revision": "main"}, "only a model on the Hub"),
        ],
    )
    def test_a_doubtful_source_is_refused(self, stack, props, complaint):
        with expecting(complaint):
            framework_model(stack, "VllmModel", **props)
