"""A policy's file is its layer's, with the rest in `Saved.policy`. The keys here belong to the format."""

import json
import os
from collections.abc import Mapping
from dataclasses import asdict, replace
from typing import Any

import numpy as np

from dslc.data.history.layout import Layout
from dslc.errors import InputError
from dslc.program import storage
from dslc.program.schema import Saved
from dslc.runtime.frameworks import restore
from dslc.runtime.learning.domain import Domain
from dslc.runtime.learning.evidence import Report
from dslc.runtime.learning.features import Encoding
from dslc.runtime.learning.forecaster import Forecaster, Scaling

SCALING = ("mean", "spread", "offset", "scale")
DOMAIN = ("lower", "upper", "integer", "structure")


def write(policy: Mapping[str, Any], path: str | os.PathLike[str]) -> None:
    """`policy` has the fields of a `Policy`."""
    forecaster: Forecaster = policy["forecaster"]
    try:
        notes = json.dumps(policy["notes"])
    except (TypeError, ValueError) as error:
        raise InputError(f"the policy's `notes` must be JSON: {error}") from None
    record = {
        "scaling": [getattr(forecaster.scaling, name) for name in SCALING],
        "weights": forecaster.weights,
        "domains": {
            key: [getattr(value, name) for name in DOMAIN] for key, value in forecaster.domains.items()
        },
        "own_module": forecaster.module is not None,
        "report": policy["report"].to_json(),
        "encoding": policy["encoding"] and json.dumps(policy["encoding"].to_json()),
        "by_entry": policy["by_entry"],
        "entries": policy["entries"],
        "shared": policy["shared"],
        "layout": policy["layout"] and json.dumps(asdict(policy["layout"])),
        "notes": notes,
    }
    storage.write(replace(policy["layer"].saved(), policy=record), path)


def unpack(saved: Saved, framework: str, module: Any, options: dict[str, Any]) -> dict[str, Any]:
    """The fields of a `Policy`."""
    record = saved.policy
    assert record is not None
    try:
        report = Report.from_json(record["report"])
        entries = record["entries"]
        domains = {name: Domain(**dict(zip(DOMAIN, parts))) for name, parts in record["domains"].items()}
        forecaster = Forecaster(Scaling(**dict(zip(SCALING, record["scaling"]))), record["weights"], domains)
        fields = {
            "report": report,
            "encoding": record["encoding"] and Encoding.from_json(json.loads(record["encoding"])),
            "by_entry": record["by_entry"],
            "entries": entries if isinstance(entries, int) else list(entries),
            "shared": record["shared"],
            "layout": record.get("layout") and Layout.from_json(json.loads(record["layout"])),
            "notes": json.loads(record["notes"]),
        }
        if not (own := record["own_module"]):  # a trial shows whether the weights fit
            count = entries if isinstance(entries, int) else len(entries)
            forecaster(np.zeros((1, count, len(forecaster.scaling.mean))))
    except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError) as error:
        raise InputError(f"the saved policy is damaged: {error!r}") from error

    if own and module is None:
        raise InputError(
            f"this policy's forecaster is a {report.forecaster} of your own, and a file holds only its "
            "weights: pass a module of the same shape, as in dslc.load(path, forecaster=module)"
        )
    if module is not None and not own:
        raise InputError(f"this policy holds its whole {report.forecaster!r} forecaster: drop `forecaster`")
    if own:
        from dslc.runtime.learning.networks import Own  # only this needs torch

        restored = Own.restored(module, record["by_entry"], forecaster.weights)
        forecaster = replace(forecaster, module=restored.on_arrays)
    return fields | {"forecaster": forecaster, "layer": restore(saved, framework, options)}
