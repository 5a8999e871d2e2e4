"""DCN V2 (Wang et al., 2021), in its parallel form."""

import torch
from pydantic import PositiveInt
from torch import Tensor, nn

from models.ranking.dcn import Dcn


class DcnV2(Dcn):
    """`dcn` with a matrix in each cross layer, which can weigh every pair of inputs apart."""

    space = Dcn.space | {"rank": [8, 32, 128, None]}

    rank: PositiveInt | None = 32
    """Of that matrix; `null` for a full one."""

    def cross(self, width: int) -> nn.Module:
        return MatrixCross(width, self.rank)


class MatrixCross(nn.Module):
    """x0 * (W x + b) + x, with W = U V^T if it has a rank."""

    def __init__(self, width: int, rank: int | None) -> None:
        super().__init__()
        self.v = nn.Linear(width, rank, bias=False) if rank else nn.Identity()
        self.u = nn.Parameter(torch.zeros(width, rank or width))  # It starts as the identity.
        self.b = nn.Parameter(torch.zeros(width))

    def forward(self, x0: Tensor, x: Tensor) -> Tensor:
        return x0 * nn.functional.linear(self.v(x), self.u, self.b) + x
