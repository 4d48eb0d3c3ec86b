"""The `model` and `lora` configs. They import no network, so a mistake is answered quickly."""

from dataclasses import dataclass, field
from typing import Annotated, Any, Literal

from rtsjax.base.errors import UserError
from rtsjax.base.fields import NonNegative, OneOf, OneOfOrPath, Positive, Range
from rtsjax.base.imports import is_path
from rtsjax.portable.quantize import FORMATS

Size = Annotated[int, Range(1, 16_384)]


@dataclass(frozen=True)
class Model:
    """The `model` config."""

    # MLPs with sum pooling, attention, or your own flax module.
    encoder: Annotated[str, OneOfOrPath(("pooled", "transformer"))] = "pooled"
    # The fields of your own encoder, as model.encoder_options.FIELD=VALUE.
    encoder_options: dict[str, Any] = field(default_factory=dict, hash=False)
    # The recurrent core, for each player. Your own is a flax RNN cell, as flax.linen.GRUCell.
    core: Annotated[str, OneOfOrPath(("none", "lstm", "transformer"))] = "none"
    # The fields of your own core, as model.core_options.FIELD=VALUE.
    core_options: dict[str, Any] = field(default_factory=dict, hash=False)
    width: Size = 32  # Size of the embeddings.
    depth: Size = 2  # Blocks in the encoder.
    expansion: Annotated[float, Range(1, 16)] = 1.0  # An MLP's hidden width, in units of `width`.
    activation: Literal["relu", "gelu", "swiglu"] = "relu"  # The activation of the blocks' MLPs.
    attention_heads: Size = 4  # Heads of a transformer encoder or core.
    # So many last blocks of `pooled` also pass messages between slots and their candidates.
    messages: Annotated[int, Range(0, 16_384)] = 0
    head_width: Size = 16  # Hidden width of a pointer head or a message, for each such pair.
    grid_width: Size = 8  # Channels of the ResNet, in a game with a grid.
    grid_depth: Size = 1  # Residual blocks of the ResNet.
    history: Annotated[int, Range(1, 1024)] = 8  # Steps that a transformer core attends to.
    values: Literal["total", "each"] = "total"  # One value head, or one for each reward component.
    secrets: bool = False  # Asymmetric critic: it also reads the env's privileged features.
    ownership: bool = False  # The critic also predicts who will own each entity.
    remat: bool = False  # Gradient checkpointing of a transformer's blocks, to save memory.

    def __post_init__(self) -> None:
        if self.encoder == "transformer" and self.width % self.attention_heads:
            raise UserError("model.width must be a multiple of model.attention_heads.")
        if self.messages > (self.depth if self.encoder == "pooled" else 0):
            raise UserError("model.messages needs model.encoder=pooled, and as much model.depth.")
        for part in ("encoder", "core"):
            if getattr(self, f"{part}_options") and not is_path(getattr(self, part)):
                raise UserError(f"model.{part}_options need your own model.{part}=MODULE.CLASS.")

    def differences(self, other: "Model") -> list[str]:
        """The keys whose values keep `other`'s weights from acting in this model."""
        keys = vars(self).keys() - {"values", "secrets", "ownership", "remat"}
        return sorted(key for key in keys if getattr(self, key) != getattr(other, key))


@dataclass(frozen=True)
class Search:
    """The `search` config: how a policy looks ahead when it plays."""

    depth: Annotated[int, Range(0, 16)] = 0  # Turns that each action is played forward. 0 is none.
    actions: Annotated[int, Range(2, 64)] = 4  # The sampled actions that are compared.
    # Weight of an action's log-probability, beside a value that runs from -1 to 1.
    prior: NonNegative = 0.003
    # It searches only while at most so many players are left. With null, however many there are.
    players: Positive | None = None

    def __str__(self) -> str:
        left = f", while at most {self.players} players are left" if self.players else ""
        return f"{self.actions} actions, up to {self.depth} turns ahead{left}"

    @property
    def draws(self) -> int:
        """How many actions are sampled. Many are repeats, which are passed over."""
        return 4 * self.actions if self.depth else 1


@dataclass
class Lora:
    """The `lora` config (Hu et al., 2021): a layer's matrix W acts as W + scale * a @ b."""

    rank: Annotated[int, Range(0, 4096)] = 0  # Rank of the adapters. 0 trains the weights instead.
    scale: Annotated[float, Range(1e-6)] = 1.0  # Multiplies each adapter's product.
    # Layers outside the action heads that get adapters, by name, with shell wildcards.
    layers: list[str] = field(default_factory=lambda: ["*"])
    heads: list[str] | None = None  # Action heads that get adapters. With null, all do.
    # First round the base weights as an export in this format does (QLoRA).
    quantize: Annotated[str, OneOf(FORMATS)] | None = None

    def __post_init__(self) -> None:
        usual = {"scale": 1, "layers": ["*"], "heads": None, "quantize": None}
        for key, value in usual.items():
            if not self.rank and getattr(self, key) != value:
                raise UserError(f"lora.{key} does nothing without adapters. Add lora.rank=R.")
