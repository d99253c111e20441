"""Recommendation: DLRM, with Criteo's 13 dense and 26 sparse features, and sparse gradients."""

from typing import Any

from .layers import module, perceptron
from .steps import Task

_DENSE, _TABLES, _LOOKUPS = 13, 26, 8


def dlrm_task(torch: Any, large: bool, batch: int | None) -> Task:
    def forward(self: Any, dense: Any, sparse: Any) -> Any:
        bottom = self.bottom(dense).relu()
        features = torch.stack(
            [bottom, *(table(ids) for table, ids in zip(self.tables, sparse, strict=True))], 1
        )
        products = features @ features.transpose(1, 2)
        return self.top(torch.cat([bottom, products[:, self.pairs[0], self.pairs[1]]], 1)).squeeze(1)

    nn = torch.nn
    rows, width, hidden, usual = (100_000, 64, 512, 8192) if large else (2000, 16, 128, 128)
    batch = batch or usual
    pairs = torch.tril_indices(_TABLES + 1, _TABLES + 1, -1)
    model = module(
        torch,
        forward,
        pairs=pairs,
        bottom=perceptron(torch, _DENSE, hidden, hidden // 2, width),
        tables=nn.ModuleList(nn.EmbeddingBag(rows, width, sparse=True) for _ in range(_TABLES)),
        top=perceptron(torch, width + pairs.shape[1], hidden, hidden, hidden // 2, 1),
    )
    inputs = torch.randn(batch, _DENSE), torch.randint(rows, (_TABLES, batch, _LOOKUPS))
    clicks = (torch.rand(batch) < 0.25).float()
    return Task(model, inputs, nn.functional.binary_cross_entropy_with_logits, (clicks,), "SGD")
