"""`Operator.transform`: runs copies of an operator on pandas or polars objects."""

from collections.abc import Callable, Sequence
from typing import Any

from streamts.operators.frames import AlignedInputs


def transform_inputs(operator: Any, inputs: Sequence[Any], copy_operator: Callable[[], Any]) -> Any:
    aligned = AlignedInputs.create({f"input {i}": values for i, values in enumerate(inputs, 1)})
    columns = operator.select_columns(aligned.tables)
    is_scalar = operator.result_type is None and operator.fields[0].kind != "numbers"
    is_columnwise = operator.arity == len(inputs) == 1 and len(columns) > 1
    output: dict[Any, Any] = {}
    for group in [[column] for column in columns] if is_columnwise else [columns]:
        labels = [label for label, _ in group]
        result = copy_operator().update_many(*(values for _, values in group))
        for name, values in _split_result(operator, result, labels).items():
            if is_scalar and len(group) == 1:
                name = labels[0]
            elif is_columnwise:
                name = f"{labels[0]}_{name}"
            if name in output:
                raise ValueError(f"the result would have two columns named {name!r}: rename one")
            output[name] = values
    return aligned.build_output(output, is_scalar)


def _split_result(operator: Any, result: Any, input_labels: list[Any]) -> dict[str, Any]:
    """Return a column for each field, or for each element of a vector field."""
    if len({*input_labels} - {None, ""}) < len(input_labels):
        input_labels = list(range(len(input_labels)))
    columns: dict[str, Any] = {}
    for field, values in zip(
        operator.fields, result if operator.result_type else [result], strict=True
    ):
        if field.kind == "numbers":
            labels = operator.get_element_labels(field, input_labels)
            columns |= {f"{field.name}_{k}": v for k, v in zip(labels, values.T, strict=True)}
        else:
            columns[field.name] = values
    return columns
