"""Two action-value networks that run as one."""

from collections.abc import Collection, Sequence
from copy import deepcopy
from weakref import WeakKeyDictionary

import torch
from torch import Tensor, nn

from simreal.learning import losses
from simreal.learning.networks.fused_mlp import fused_mlp
from simreal.learning.networks.layers import ACTIVATIONS, Activation, Linear, MixedPrecision, mlp, stack
from simreal.learning.networks.network import Architecture, Widths, normalizer_for
from simreal.learning.networks.products import is_large

_ROWS_AT_ONCE = 1024
_FOUND: WeakKeyDictionary[nn.Module, list[Tensor]] = WeakKeyDictionary()


class MLPEnsemble(MixedPrecision):
    """MLPs on the same rows. Weights are [count, inputs, outputs], which neither pass has to copy or transpose."""

    def __init__(
        self,
        sizes: list[int],
        activation: Activation,
        generator: torch.Generator,
        count: int = 2,
        normalized: Collection[int] = (),
    ) -> None:
        """The hidden layers at the depths `normalized` are standardized before their activation."""
        super().__init__()
        layers = stack([mlp(sizes, activation, 0.01, generator) for _ in range(count)])
        affine = [layer for layer in layers if isinstance(layer, Linear)]
        self.weights = nn.ParameterList(layer.weight.detach().mT.contiguous() for layer in affine)
        self.biases = nn.ParameterList(layer.bias.detach()[:, None] for layer in affine)
        self.activation = ACTIVATIONS[activation]()
        self.normalized = set(normalized) & set(range(len(affine) - 1))

    def forward(self, rows: Tensor, frozen: slice | None = None) -> Tensor:
        """Each may also have rows of its own. With `frozen`, only those members run, and get no gradient."""
        every = [each.detach()[frozen] for each in _parameters_of(self)] if frozen else _parameters_of(self)
        weights = every[: len(every) // 2]
        biases = every[len(every) // 2 :]
        rows = rows.expand(len(weights[0]), -1, -1)
        can_share = len(rows) > 1 and torch.get_num_threads() > 1  # a batched product gives each member a thread
        pays_to_fuse = self.is_mixed or (not can_share and any(is_large(rows, weight) for weight in weights))
        if pays_to_fuse and isinstance(self.activation, nn.ReLU):
            return fused_mlp(rows, weights, biases, self.normalized, torch.bfloat16 if self.is_mixed else rows.dtype)
        return self._batched(rows, weights, biases)

    def _batched(self, values: Tensor, weights: Sequence[Tensor], biases: Sequence[Tensor]) -> Tensor:
        for depth, (weight, bias) in enumerate(zip(weights, biases, strict=True)):
            values = self.activation(values) if depth else values
            # MKL is quicker at making a row than a column.
            values = bias.baddbmm(weight.mT, values.mT).mT if weight.shape[2] == 1 else bias.baddbmm(values, weight)
            if depth in self.normalized:
                values = torch.layer_norm(values, values.shape[-1:])
        return values


class TwinCritic(nn.Module):
    """The online networks, and their target networks. All read a state through the one `normalizer`.

    With a `support`, each is categorical: its outputs are logits over those values, and Q is their expectation.
    """

    support: Tensor | None

    def __init__(
        self,
        state: Widths,
        action: int,
        layers: Architecture,
        layer_norm: bool,
        rng: torch.Generator,
        count: int,
        support: Tensor | None = None,
    ) -> None:
        """`layer_norm` standardizes the first hidden layer. A categorical critic's last one always is."""
        super().__init__()
        self.normalizer = normalizer_for(state)
        self.register_buffer("support", support, persistent=False)
        sizes = [sum(state.values()) + action, *layers.hidden, 1 if support is None else len(support)]
        normalized = [0] * layer_norm + [len(layers.hidden) - 1] * (support is not None)
        self.online = MLPEnsemble(sizes, layers.activation, rng, count, normalized)
        self.target = deepcopy(self.online).requires_grad_(False)

    def _inputs(self, state: Tensor, action: Tensor) -> Tensor:
        return torch.cat([self.normalizer(state), action], 1)

    def _values(self, outputs: Tensor) -> Tensor:
        return outputs if self.support is None else (outputs.softmax(-1) * self.support).sum(-1, keepdim=True)

    def forward(self, state: Tensor, action: Tensor, target: bool = False) -> Tensor:
        """[critics, rows, 1]"""
        return self._values((self.target if target else self.online)(self._inputs(state, action)))

    def fit(self, state: Tensor, action: Tensor, target: Tensor) -> tuple[Tensor, Tensor]:
        """Q, and each row's loss against the `target` values. Both are [critics, rows, 1]."""
        outputs = self.online(self._inputs(state, action))
        q = self._values(outputs)
        return q, (q - target).square() if self.support is None else losses.histogram(outputs, target, self.support)

    def minimum(self, state: Tensor, action: Tensor, target: bool = False) -> Tensor:
        """This and `first` have a gradient only along the action."""
        networks = self.target if target else self.online
        values = self._values(networks(self._inputs(state, action), frozen=slice(None)))
        return values.min(0).values if values.requires_grad else values.amin(0)  # each is the quicker there

    def first(self, state: Tensor, action: Tensor) -> Tensor:
        return self._values(self.online(self._inputs(state, action), frozen=slice(1)))[0]

    def of_many(self, state: Tensor, actions: Tensor, target: bool = False) -> Tensor:
        """[critics, rows, many], for `actions` of [rows, many, size], or with actions for each critic."""
        states = self.normalizer(state)[:, None].expand(*actions.shape[:-1], -1)
        inputs = torch.cat([states, actions], -1).flatten(-3, -2)
        networks = self.target if target else self.online
        # In parts that stay in the cache.
        values = [self._values(networks(part)) for part in inputs.split(_ROWS_AT_ONCE, -2)]
        return torch.cat(values, 1).view(-1, *actions.shape[-3:-1])


@torch.no_grad()
def polyak_update(target: nn.Module, online: nn.Module, tau: float) -> None:
    """target <- (1 - tau) target + tau online."""
    torch._foreach_lerp_(_parameters_of(target), _parameters_of(online), tau)


def _parameters_of(module: nn.Module) -> list[Tensor]:
    """Finding them takes longer than a small network's layer does."""
    if module not in _FOUND:
        _FOUND[module] = list(module.parameters())
    return _FOUND[module]
