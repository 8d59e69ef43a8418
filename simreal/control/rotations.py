"""Quaternion (w, x, y, z) algebra as matrix products: few kernels in torch, few operators in an export."""

import torch
from torch import Tensor


def _product_table() -> Tensor:
    """table[i, j] is the product of basis quaternions i and j."""
    table = torch.zeros(4, 4, 4)
    for i in range(4):
        table[0, i, i] = table[i, 0, i] = 1
    for i, j, k in ((1, 2, 3), (2, 3, 1), (3, 1, 2)):
        table[i, i, 0], table[i, j, k], table[j, i, k] = -1, 1, -1
    return table


_PRODUCT = _product_table()
_CONJUGATE = torch.tensor([1.0, -1, -1, -1])
# Column c of a rotation matrix is q e_c q*, a quadratic form in q: [4 * 4, row, column].
_MATRIX = torch.einsum("icm,mjr,j->ijrc", _PRODUCT[:, 1:], _PRODUCT[..., 1:], _CONJUGATE).reshape(16, 3, 3)
_DOWN = -_MATRIX[:, 2].contiguous()


def _outer(a: Tensor, b: Tensor) -> Tensor:
    return (a.reshape(-1, 4, 1) * b.reshape(-1, 1, 4)).reshape(-1, 16)


def multiply(a: Tensor, b: Tensor) -> Tensor:
    """[n, 4] x [n, 4] -> [n, 4]."""
    return _outer(a, b) @ _PRODUCT.view(16, 4).to(a)


def conjugate(quaternion: Tensor) -> Tensor:
    return quaternion * _CONJUGATE.to(quaternion)


def to_matrix(orientation: Tensor) -> Tensor:
    """[n, 4] -> [n, 3, 3], which turns base into world."""
    return (_outer(orientation, orientation) @ _MATRIX.view(16, 9).to(orientation)).view(-1, 3, 3)


def gravity_direction(orientation: Tensor) -> Tensor:
    """[n, 4] -> [n, 3]: straight down, in the base frame. It is blind to heading and to the quaternion's sign."""
    return _outer(orientation, orientation) @ _DOWN.to(orientation)
