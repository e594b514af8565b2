"""Writes containers as the properties of a `CfnModel`."""

from collections.abc import Sequence

from aws_cdk import IResolvable
from aws_cdk.aws_sagemaker import CfnModel

from steadyserve.models.hosting import Definition

_Property = CfnModel.ContainerDefinitionProperty


def container_properties(
    definitions: Sequence[Definition],
) -> tuple[_Property | None, list[IResolvable | _Property] | None]:
    """The primary container, or else the list of containers."""
    if len(definitions) == 1 and not definitions[0].package_arn:
        return _rendered(definitions[0]), None
    return None, [_rendered(definition) for definition in definitions]


def _rendered(definition: Definition) -> _Property:
    environment = dict(definition.environment) or None
    if definition.package_arn:
        return _Property(model_package_name=definition.package_arn, environment=environment)
    uri, source = definition.data.uri if definition.data else None, None
    if uri and definition.is_uncompressed:
        files = CfnModel.S3DataSourceProperty(s3_uri=uri, s3_data_type="S3Prefix", compression_type="None")
        uri, source = None, CfnModel.ModelDataSourceProperty(s3_data_source=files)
    return _Property(
        image=definition.image_uri,
        model_data_url=uri,
        model_data_source=source,
        environment=environment,
        mode="MultiModel" if definition.multi_model else None,
    )
