"""Results in a notebook."""

from typing import Any

from online_lr.schema.results import Value


class Report(dict[str, Any]):
    """What the command prints with `--json`. A notebook shows it as the terminal would."""

    def __init__(self, result: Value, uses_pandas: bool = False) -> None:
        super().__init__(result.as_json())
        self._result, self._uses_pandas = result, uses_pandas

    def to_frame(self) -> Any:
        """A row for each model, in the kind of frame that was given: polars, unless pandas."""
        rows = [_flat(model) for model in self["models"]]
        if self._uses_pandas:
            import pandas as pd

            return pd.DataFrame(rows)
        import polars as pl

        return pl.DataFrame(rows, infer_schema_length=None)

    def _repr_html_(self) -> str:
        from online_lr.views.terminal import as_html

        return as_html(self._result)

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (dict(self),)


def _flat(model: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    """θ goes by the names that it has in the rows of `update`."""
    row: dict[str, Any] = {}
    for name, value in model.items():
        name = {"intercept": "theta.intercept", "coefficients": "theta"}.get(name, name)
        if isinstance(value, dict):
            inner = {f"{prefix}{name}.{term}": each for term, each in value.items()}
            is_leaf = not any(isinstance(each, dict | list) for each in value.values())
            row |= inner if is_leaf else _flat(value, f"{prefix}{name}.")
        elif not isinstance(value, list):
            row[prefix + name] = value
    return row
