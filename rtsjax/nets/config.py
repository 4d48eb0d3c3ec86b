"""The `model` and `lora` configs. They import no network, so a mistake is answered quickly."""

from dataclasses import dataclass, field

from rtsjax.base.errors import UserError, check, check_choice
from rtsjax.portable import quantize


@dataclass(frozen=True)
class Model:
    """The `model` config."""

    encoder: str = "pooled"
    core: str = "none"  # Or `lstm` or `transformer`, which give each seat a memory of its game.
    width: int = 32
    depth: int = 2
    expansion: float = 1.0  # The hidden width of a block's MLP, as a multiple of `width`.
    activation: str = "relu"
    attention_heads: int = 4
    head_width: int = 16  # Every source-target pair gets a hidden layer this wide.
    grid_width: int = 8  # The channels of the ResNet, in a game with a grid,
    grid_depth: int = 1  # and its residual blocks.
    history: int = 8  # The steps that a transformer core attends to.
    values: str = "total"  # One value head for the whole reward, or one for `each` component.
    secrets: bool = False  # The critic also reads what the game keeps from the policy.
    remat: bool = False  # A transformer's blocks are computed again for the gradient, not stored.

    def __post_init__(self) -> None:
        check_choice("model.encoder", self.encoder, ("pooled", "transformer"))
        check_choice("model.core", self.core, ("none", "lstm", "transformer"))
        check_choice("model.values", self.values, ("total", "each"))
        check("model.history", self.history, 1, 1024)
        check_choice("model.activation", self.activation, ("relu", "gelu", "swiglu"))
        for key in ("width", "depth", "attention_heads", "head_width", "grid_width", "grid_depth"):
            check(f"model.{key}", getattr(self, key), 1, 16_384)
        check("model.expansion", self.expansion, 1, 16)
        if self.encoder == "transformer" and self.width % self.attention_heads:
            raise UserError("model.width must be a multiple of model.attention_heads.")

    def differences(self, other: "Model") -> list[str]:
        """The keys whose values keep `other`'s weights from acting in this model."""
        keys = vars(self).keys() - {"values", "secrets", "remat"}
        return sorted(key for key in keys if getattr(self, key) != getattr(other, key))


@dataclass
class Lora:
    """The `lora` config (Hu et al., 2021): a layer's matrix W acts as W + scale * a @ b."""

    rank: int = 0  # 0 trains the weights themselves.
    scale: float = 1.0
    layers: list[str] = field(default_factory=lambda: ["*"])  # Outside the action heads.
    heads: list[str] | None = None  # By default, all.
    quantize: str | None = None  # The base is first rounded as an export in this format is.

    def __post_init__(self) -> None:
        check("lora.rank", self.rank, 0, 4096)
        check("lora.scale", self.scale, 1e-6)
        check_choice("lora.quantize", self.quantize or "fp32", quantize.FORMATS)
        usual = {"scale": 1, "layers": ["*"], "heads": None, "quantize": None}
        for key, value in usual.items():
            if not self.rank and getattr(self, key) != value:
                raise UserError(f"lora.{key} does nothing without adapters. Add lora.rank=R.")
