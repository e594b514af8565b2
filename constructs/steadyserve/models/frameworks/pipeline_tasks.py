"""Which pipeline the Hugging Face toolkit builds, and whether the image's Transformers has it."""

import re
from collections.abc import Mapping
from difflib import get_close_matches
from typing import Any

from steadyserve_control.spec.signals import Objection

# The first and the last of AWS's images with each task. Aliases count, and so does the toolkit's own text-to-image.
_OLDEST, _LAST_OF_4, _NEWEST = (4, 28), (4, 51), (5, 5)
TASKS = {
    task: versions
    for versions, tasks in {
        (_OLDEST, _NEWEST): "audio-classification automatic-speech-recognition depth-estimation feature-extraction "
        "document-question-answering fill-mask image-classification image-segmentation ner object-detection "
        "sentiment-analysis table-question-answering text-classification text-generation text-to-image "
        "token-classification video-classification zero-shot-audio-classification zero-shot-classification "
        "zero-shot-image-classification zero-shot-object-detection",
        (_OLDEST, _LAST_OF_4): "image-to-text question-answering summarization text2text-generation translation "
        "visual-question-answering vqa",
        (_OLDEST, (4, 37)): "conversational",
        ((4, 37), _LAST_OF_4): "image-to-image",
        ((4, 37), _NEWEST): "mask-generation text-to-audio text-to-speech",
        ((4, 48), _NEWEST): "image-feature-extraction image-text-to-text",
        (_NEWEST, _NEWEST): "any-to-any keypoint-matching",
    }.items()
    for task in tasks.split()
}
# Without a task, the toolkit goes by the end of the architecture's name.
INFERRED = {
    "ForQuestionAnswering": "question-answering",
    "ForTokenClassification": "token-classification",
    "ForSequenceClassification": "text-classification",
    "ForMultipleChoice": "multiple-choice",
    "ForMaskedLM": "fill-mask",
    **dict.fromkeys(("ForCausalLM", "GPT2LMHeadModel"), "text-generation"),
    **dict.fromkeys(
        ("ForConditionalGeneration", "MTModel", "EncoderDecoderModel", "T5WithLMHeadModel"), "text2text-generation"
    ),
}
# The architectures for which that gives a pipeline that cannot read their input, and the task that can.
_MISLEADING = {
    r"(Whisper|Speech2Text|Moonshine|SpeechEncoder)\w*": "automatic-speech-recognition",
    r"(Wav2Vec2|Hubert|WavLM|UniSpeech|SEW|Data2VecAudio)\w*ForSequenceClassification": "audio-classification",
    r"Musicgen\w*ForConditionalGeneration": "text-to-audio",
    r"VisionEncoderDecoderModel": "image-to-text",
    r"TapasForQuestionAnswering": "table-question-answering",
    r"(Vilt|Blip)ForQuestionAnswering": "visual-question-answering",
    r"LayoutLM\w*ForQuestionAnswering": "document-question-answering",
}
_TRANSLATION = re.compile(r"translation_[^_]+_to_[^_]+")


def judge_task(task: str, version: tuple[int, ...] | None) -> str | None:
    """Why that version of Transformers has no such pipeline, as the end of a sentence."""
    versions = TASKS.get("translation" if _TRANSLATION.fullmatch(task) else task)
    if version is None or (versions and versions[0] <= version[:2] <= versions[1]):
        return None
    if versions:
        fix = f"use framework_version='{versions[1][0]}.{versions[1][1]}'"
    else:
        close = get_close_matches(task, [each for each in TASKS if not judge_task(each, version)], n=1)
        fix = f"give a task such as {close[0] if close else 'feature-extraction'!r}"
    return f"which Transformers {version[0]}.{version[1]} does not have; {fix}, or give entry_point with a model_fn"


def judge_inferred_task(source: str, config: Mapping[str, Any], version: tuple[int, ...] | None) -> Objection | None:
    """What becomes of a model that is given no task."""
    fix = "give task, such as 'feature-extraction'"
    if not (architectures := config.get("architectures")) or not isinstance(architectures, list):
        return Objection(False, "noTask", f"The image finds the task by the architecture, which {source} lacks; {fix}")
    name = str(architectures[0])
    task = next((task for ending, task in INFERRED.items() if name.endswith(ending)), None)
    if task is None:
        return Objection(True, "noTask", f"{source} is a {name}, for which the image knows no task; {fix}")
    right = next((right for names, right in _MISLEADING.items() if re.fullmatch(names, name)), None)
    if right is None and task == "text2text-generation" and "vision_config" in config:
        right = "image-to-text"
    if right == "image-to-text" and (version or _NEWEST) >= TASKS["image-text-to-text"][0]:
        right = "image-text-to-text"
    start, lacking = f"{source} is a {name}, for which the image picks the task {task!r}", judge_task(task, version)
    if right:
        elsewhere = f", {fault}" if (fault := judge_task(right, version)) else ""
        return Objection(bool(lacking), "wrongTask", f"{start}, which does not suit it; give task={right!r}{elsewhere}")
    return Objection(True, "unknownTask", f"{start}, {lacking}") if lacking else None
