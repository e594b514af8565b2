"""What the Hugging Face toolkit and Text Embeddings Inference need in order to start."""

import json
import re

import pytest
from aws_cdk import SecretValue

from tests.support.cdk.building import IMAGE
from tests.support.cdk.frameworks import framework_model, hosted
from tests.support.cdk.templates import new_stack, only, template_of, warnings_of
from tests.support.files import write_files

FROM_THE_HUB = {"model_data": None, "model_id": "org/model"}
MPNET = {"model_type": "mpnet", "architectures": ["MPNetModel"], "max_position_embeddings": 512}
POOLING = "1_Pooling/config.json"
SWITCHES = {"pooling_mode_cls_token": False, "pooling_mode_mean_tokens": True}
LABELS = {"id2label": {"0": "a"}, "label2id": {"a": 0}}


def folder_of(tmp_path, files):
    """A dict is written as JSON, and `None` leaves a usual file out."""
    files = {"model.safetensors": "weights", "tokenizer.json": {}, **files}
    texts = {
        name: each if isinstance(each, str) else json.dumps(each) for name, each in files.items() if each is not None
    }
    return write_files(tmp_path / "m", texts)


def outcome(name, instance_type="ml.c5.xlarge", stack=None, **props):
    stack = stack or new_stack()
    try:
        hosted(stack, "variant", framework_model(stack, name, **props), instance_type)
    except ValueError as error:
        return f"refused: {error}"
    return f"warned: {' '.join(warnings)}" if (warnings := warnings_of(stack)) else "accepted"


def variables_of(stack):
    return only(template_of(stack), "SageMaker::Model")["PrimaryContainer"]["Environment"]


class TestTasks:
    @pytest.mark.parametrize(
        ("task", "version", "expected"),
        [
            ("summarization", "5.5", "refused.*5.5 does not have; use framework_version='4.51'"),
            ("translation_en_to_de", "5.5", "refused.*'4.51'"),
            ("question-answering", "5.5", "refused.*'4.51'"),
            ("translation_en_to_de", "4.51", "accepted"),
            ("conversational", "4.51", "refused.*'4.37'"),
            ("image-text-to-text", "4.37", "refused.*'5.5'"),
            ("text_classification", "5.5", "refused.*such as 'text-classification'"),
            ("text-to-image", "5.5", "accepted"),
        ],
    )
    def test_it_must_be_one_of_that_transformers(self, task, version, expected):
        assert re.match(expected, outcome("HuggingFaceModel", task=task, framework_version=version, **FROM_THE_HUB))

    @pytest.mark.parametrize(
        ("props", "code", "expected"),
        [
            pytest.param({}, {}, "warned.*'4.51'", id="an archive in S3 may have a model_fn"),
            ({**FROM_THE_HUB, "environment": {"HF_TRUST_REMOTE_CODE": "true"}}, {}, "warned"),
            ({**FROM_THE_HUB, "image_uri": IMAGE}, {}, "accepted"),
            (FROM_THE_HUB, {"inference.py": "def model_fn(): ..."}, "accepted"),
            (FROM_THE_HUB, {"inference.py": "def input_fn(): ..."}, "refused"),
            (FROM_THE_HUB, {"inference.py": "def input_fn(): ...", "requirements.txt": "transformers<5"}, "accepted"),
        ],
    )
    def test_it_is_not_refused_where_something_else_may_provide_it(self, tmp_path, props, code, expected):
        handlers = {"source_dir": write_files(tmp_path, code)} if code else {}
        assert re.match(expected, outcome("HuggingFaceModel", task="summarization", **props, **handlers))

    @pytest.mark.parametrize(
        ("architecture", "more", "version", "expected"),
        [
            ("BartForConditionalGeneration", {}, "5.5", "refused.*'text2text-generation'.*'4.51'"),
            ("BartForConditionalGeneration", {}, "4.51", "accepted"),
            ("BertForQuestionAnswering", {}, "5.5", "refused.*'4.51'"),
            ("BertForMultipleChoice", {}, "4.51", "refused.*'multiple-choice'"),
            ("WhisperForConditionalGeneration", {}, "4.51", "warned.*task='automatic-speech-recognition'"),
            ("WhisperForConditionalGeneration", {}, "5.5", "refused.*task='automatic-speech-recognition'"),
            ("Wav2Vec2ForSequenceClassification", {}, "5.5", "warned.*task='audio-classification'"),
            ("LlavaForConditionalGeneration", {"vision_config": {}}, "5.5", "refused.*task='image-text-to-text'"),
            ("VisionEncoderDecoderModel", {}, "4.37", "warned.*task='image-to-text'"),
            ("ViltForQuestionAnswering", {}, "5.5", "refused.*task='visual-question-answering'.*'4.51'"),
            ("LlamaForCausalLM", {}, "5.5", "accepted"),
        ],
    )
    def test_the_one_that_the_toolkit_would_pick_is_judged_too(self, tmp_path, architecture, more, version, expected):
        folder = folder_of(tmp_path, {"config.json": {"architectures": [architecture], **more}})
        assert re.match(expected, outcome("HuggingFaceModel", model_data=folder, framework_version=version))


@pytest.mark.parametrize(
    ("version", "instance_type", "expected"),
    [
        ("4.37", "ml.g5.xlarge", "accepted"),
        ("4.48", "ml.g5.xlarge", "warned.*import torch"),
        ("5.5", "ml.g6.xlarge", "warned.*import torch"),
        ("5.5", "ml.c5.xlarge", "accepted"),
    ],
)
def test_the_gpu_images_that_are_reported_broken_draw_a_warning(version, instance_type, expected):
    assert re.match(expected, outcome("HuggingFaceModel", instance_type, framework_version=version))


class TestTei:
    @pytest.mark.parametrize(
        ("config", "files", "props", "expected"),
        [
            ({}, {}, {}, "accepted"),
            ({}, {POOLING: None}, {}, "refused.*'POOLING'"),
            ({}, {POOLING: None}, {"environment": {"POOLING": "mean"}}, "accepted"),
            ({}, {POOLING: None}, {"image_uri": IMAGE}, "warned.*'POOLING'"),
            ({}, {}, {"environment": {"POOLING": "lasttoken"}}, "refused.*'last-token'"),
            ({}, {}, {"environment": {"POOLING": "splade"}}, "refused.*ForMaskedLM"),
            ({}, {POOLING: {"pooling_mode": "max"}}, {}, "refused.*'POOLING'"),
            ({}, {POOLING: {"pooling_mode_mean_tokens": True}}, {}, "refused.*'POOLING'"),
            ({}, {POOLING: dict.fromkeys(SWITCHES, False)}, {}, "refused.*'POOLING'"),
            ({"model_type": "xlm-roberta"}, {POOLING: None}, {}, "accepted"),
            ({"model_type": "xlm-roberta"}, {POOLING: None}, {"framework_version": "1.4"}, "refused.*'POOLING'"),
            ({"architectures": ["NewForSequenceClassification"], **LABELS}, {POOLING: None}, {}, "accepted"),
            ({"architectures": ["BertForSequenceClassification"]}, {}, {}, "refused.*id2label"),
            ({"architectures": ["NewModel", "NewForTokenClassification"]}, {}, {}, "accepted"),
            ({"max_position_embeddings": None}, {}, {}, "refused.*max_position_embeddings"),
            ({"max_position_embeddings": None, "n_positions": 8192}, {}, {}, "accepted"),
            ({}, {"tokenizer.json": None, "vocab.txt": "a"}, {}, "refused.*tokenizer.json"),
            ({}, {"sentence_bert_config.json": {"transformer_task": "a" * 600}}, {}, "refused.*max_seq_length"),
            ({}, {"sentence_bert_config.json": {"max_seq_length": 384, "a": "a" * 600}}, {}, "accepted"),
            ({}, {"model.safetensors": None, "other.safetensors": "x"}, {}, "refused.*model.safetensors"),
            ({"model_type": "t5"}, {}, {}, "refused.*does not implement"),
            ({"model_type": "t5"}, {"onnx/model.onnx": "x"}, {}, "accepted"),
            ({"model_type": "t5"}, {"onnx/model.onnx": "x"}, {"instance_type": "ml.g5.xlarge"}, "refused.*on a CPU"),
            ({"model_type": "qwen3"}, {}, {"framework_version": "1.7"}, "refused.*framework_version='1.8'"),
            ({"model_type": "qwen2"}, {}, {}, "refused.*GPUs only"),
            ({"model_type": "qwen2"}, {}, {"instance_type": "ml.g5.xlarge"}, "accepted"),
        ],
    )
    def test_what_it_would_stop_on_is_refused(self, tmp_path, config, files, props, expected):
        folder = folder_of(tmp_path, {"config.json": MPNET | config, POOLING: SWITCHES, **files})
        assert re.match(expected, outcome("TeiModel", model_data=folder, **props))

    @pytest.mark.parametrize(
        ("saved", "environment", "pooling"),
        [
            ({"pooling_mode": "mean"}, {}, "mean"),
            ({"pooling_mode": ["lasttoken"]}, {}, "last-token"),
            ({"pooling_mode": "mean"}, {"POOLING": "cls"}, "cls"),
            (SWITCHES, {}, None),
        ],
    )
    def test_a_pooling_that_it_cannot_read_becomes_its_variable(self, stack, tmp_path, saved, environment, pooling):
        folder = folder_of(tmp_path, {"config.json": MPNET, POOLING: saved})
        assert outcome("TeiModel", stack=stack, model_data=folder, environment=environment) == "accepted"
        assert variables_of(stack).get("POOLING") == pooling

    @pytest.mark.parametrize(
        ("version", "variable", "expected"),
        [("1.6", "HF_API_TOKEN", "warned.*cannot download"), ("1.7", "HF_TOKEN", "accepted")],
    )
    def test_the_token_goes_into_the_variable_of_that_version(self, stack, version, variable, expected):
        props = {"hub_token": SecretValue.secrets_manager("hub"), "framework_version": version, **FROM_THE_HUB}
        assert re.match(expected, outcome("TeiModel", stack=stack, **props))
        assert set(variables_of(stack)) == {"HF_MODEL_ID", variable}
