"""A model's self-attention heads, reached where they enter the output projection and are still apart."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

from fairpipe.fairness.core.errors import ConfigError
from fairpipe.fairness.lm.models import HuggingFaceModel

_LAYOUTS = (("v", "o"), ("v_proj", "out_proj"), ("c_attn", "c_proj"), ("v_proj", "o_proj"))
"""The value and output projections of T5, BART, GPT-2 and Llama."""
SIZE_OPTION = "It is read from the model, and only checked if it is given."


class Heads:
    """Those of a seq2seq model's encoder, or of a causal model. A given size has to be the model's."""

    def __init__(self, lm: HuggingFaceModel, **sizes: int | None) -> None:
        self.body = lm.model.get_encoder() if lm.config.is_encoder_decoder else lm.model.base_model
        found = [
            (getattr(module, value), getattr(module, output))
            for module in self.body.modules()
            for value, output in _LAYOUTS
            if hasattr(module, value) and hasattr(module, output)
        ]
        if len(found) != getattr(lm.config, "num_hidden_layers", None):
            raise ConfigError(
                f"the attention heads of {lm.name} ({lm.config.model_type}) cannot be told apart. Choose a "
                "model laid out like T5, BART, GPT-2 or Llama."
            )
        self.values, self.outputs = zip(*found, strict=True)
        self.shape = (len(found), int(lm.config.num_attention_heads))
        first = self.outputs[0]  # GPT-2 stores its weights transposed
        self.width = getattr(first, "in_features", first.weight.shape[0]) // self.shape[1]
        actual = {"n_layers": self.shape[0], "n_heads": self.shape[1], "head_dim": self.width}
        for name, size in sizes.items():
            if size not in (None, actual[name]):
                raise ConfigError(f"{name} is {size!r}, but {lm.name} has {actual[name]}. Leave it out.")

    @contextmanager
    def edited(self, edit: Callable[[int, Any], Any]) -> Iterator[None]:
        """`edit(layer, outputs)` sees rows × tokens × heads × width, and returns what goes on, or None."""

        def hook(layer: int, _module: Any, given: Any) -> Any:
            changed = edit(layer, given[0].unflatten(-1, (-1, self.width)))
            return None if changed is None else (changed.flatten(-2),)

        with ExitStack() as hooks:
            for layer, projection in enumerate(self.outputs):
                hooks.enter_context(projection.register_forward_pre_hook(partial(hook, layer)))
            yield

    @contextmanager
    def read_values(self) -> Iterator[list[Any]]:
        """A list that a pass fills with each layer's value vectors: rows × tokens × heads × width."""
        found, count = [], self.shape[1]

        def hook(_module: Any, _given: Any, output: Any) -> None:
            # GPT-2 puts queries and keys before them. Llama shares each among several heads.
            own = output[..., -count * self.width :].unflatten(-1, (-1, self.width))
            found.append(own.repeat_interleave(count // own.shape[-2], -2))

        with ExitStack() as hooks:
            for projection in self.values:
                hooks.enter_context(projection.register_forward_hook(hook))
            yield found
