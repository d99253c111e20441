"""Models of every domain, operators, overheads, a data loader and DDP, with the cases of `quick`."""

import quick  # type: ignore[import-not-found]
from torchhound_cases import (  # type: ignore[import-not-found]
    definitions,
    distributed,
    loader,
    models,
    operators,
    overheads,
)

for _name, _case in vars(quick).items():
    if _name.startswith("bench_"):
        _case.definition = definitions.definition(_case)
        globals()[_name] = _case

for _group in (models, operators, overheads, loader, distributed):
    globals().update({f"bench_{name}": case for name, case in _group.CASES.items()})
