"""A model's default settings for generation, from its generation_config.json."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from ...runtime import whole_number
from ...sampling import SamplingParams
from .config import SettingValues, token_ids, warn_of_unused
from .shape import Shape

# Each name in the file, and the same setting's name in SamplingParams.
_SAMPLING = {
    "temperature": "temperature",
    "top_k": "top_k",
    "top_p": "top_p",
    "min_p": "min_p",
    "repetition_penalty": "repetition_penalty",
    "presence_penalty": "presence_penalty",
    "frequency_penalty": "frequency_penalty",
    "min_new_tokens": "min_length",
}
# Settings of transformers that we lack, and the values at which they do nothing.
_UNUSED: SettingValues = {
    "min_length": (0,),  # Unlike ours, it counts the prompt.
    "max_time": (),
    "stop_strings": ([],),
    "num_beams": (1,),
    "num_return_sequences": (1,),
    "penalty_alpha": (0,),
    "dola_layers": (),
    "constraints": ([],),
    "force_words_ids": ([],),
    "top_h": (),
    "typical_p": (1,),
    "epsilon_cutoff": (0,),
    "eta_cutoff": (0,),
    "encoder_repetition_penalty": (1,),
    "no_repeat_ngram_size": (0,),
    "encoder_no_repeat_ngram_size": (0,),
    "bad_words_ids": ([],),
    "begin_suppress_tokens": ([],),
    "sequence_bias": ([], {}),
    "forced_bos_token_id": (),
    "force_bos_token_to_be_generated": (False,),
    "forced_eos_token_id": (),
    "exponential_decay_length_penalty": (),
    "remove_invalid_values": (False,),
    "token_healing": (False,),
    "guidance_scale": (1,),
    "watermarking_config": (),
    "assistant_ensemble_weight": (),
}


@dataclass(frozen=True)
class Defaults:
    """The settings of a generation_config.json.

    `sampling` has those that it names, as arguments of `SamplingParams`. The
    `suppressed` tokens are never drawn, whatever the caller's settings.
    """

    sampling: Mapping[str, Any] = field(default_factory=dict)
    reply_tokens: int = 256
    suppressed: tuple[int, ...] = ()

    @cached_property
    def params(self) -> SamplingParams:
        return SamplingParams(**self.sampling)


def defaults_of(settings: Mapping[str, Any], shape: Shape, file: str) -> Defaults:
    """Checks a model's generation settings. Errors and warnings name the `file`."""
    given = {key: value for key, value in settings.items() if value is not None}
    sampling = {ours: given[key] for key, ours in _SAMPLING.items() if key in given}
    if sampling.get("top_k") == -1:  # In vLLM this keeps every token.
        sampling["top_k"] = 0
    if not given.get("do_sample", True):
        sampling["temperature"] = 0.0
    reply_tokens = given.get("max_new_tokens", Defaults.reply_tokens)
    try:
        SamplingParams(**sampling)
        reply_tokens = whole_number("max_new_tokens", reply_tokens, 1)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{file}: {error}") from None

    # Only `chat` leaves the length to the model. The context is always a limit.
    lengths: SettingValues = {"max_new_tokens": (), "max_length": ()}
    if type(given.get("max_length")) is int and given["max_length"] >= shape.context:
        del lengths["max_length"]
    advice = "Give max_new_tokens in each call: only chat defaults to the file's."
    warn_of_unused(given, lengths, file, advice)
    warn_of_unused(given, _UNUSED, file)
    suppressed = token_ids(given, "suppress_tokens", shape, file)
    return Defaults(sampling, reply_tokens, tuple(suppressed))
