"""Self-contained HTML pages. Templates escape everything, so users' names stay text."""

import base64
import math
import re
from datetime import datetime
from functools import cache
from typing import Any

import jinja2
import pandas as pd

import zoo
from pipelines import warning_log

DECIMALS = 4
P_VALUE_COLUMN = re.compile(r"\b[pq][ _-]value", re.IGNORECASE)
MIN_FIXED_POINT = 1e-3  # smaller p-values are shown in scientific notation


def render(template: str, **context: Any) -> bytes:
    """Return the HTML of `template`, a file in templates/ that extends base.html and uses parts.html.

    The page lists the warnings logged up to this call, so render it last.
    """
    provenance = f"Made by genezoo {zoo.__version__} on {datetime.now().astimezone():%Y-%m-%d at %H:%M %Z}."
    page = (
        _get_environment()
        .get_template(template)
        .render({"warnings": warning_log.get_warnings(), "provenance": provenance} | context)
    )
    return page.encode(errors="replace")


@cache
def _get_environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("pipelines.reports"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    environment.filters |= {
        "cell": _format_value,
        "columns": _serialise_columns,
        "svg_url": _encode_svg_url,
        "thousands": "{:,}".format,
    }
    return environment


def _encode_svg_url(svg: str | bytes) -> str:
    """Return a data URL. An SVG in an `img` element runs no scripts."""
    payload = svg.strip().encode(errors="replace") if isinstance(svg, str) else svg
    return f"data:image/svg+xml;base64,{base64.b64encode(payload).decode()}"


def _format_value(value: Any, column_name: object = "") -> str:
    """Return the text of one table cell. table.js formats real numbers in the same way."""
    if pd.isna(value):
        return ""
    if pd.api.types.is_bool(value):
        return "yes" if value else "no"
    if not pd.api.types.is_float(value):
        return str(value)
    if 0 < value < MIN_FIXED_POINT and P_VALUE_COLUMN.search(str(column_name)):
        return f"{value:.1e}"
    return f"{value:z.{DECIMALS}f}" if abs(value) < 10 else f"{value:,.1f}"


def _round_real(value: float, value_type: str) -> float | None:
    if not math.isfinite(value):
        return None
    return float(f"{value:.1e}") if value_type == "p_value" and value < MIN_FIXED_POINT else round(value, DECIMALS)


def _serialise_columns(table: pd.DataFrame) -> list[dict[str, Any]]:
    """Return each column's name, type and JSON values, for table.js."""
    columns = []
    for name, values in table.items():
        value_type = {"f": "real", "i": "integer", "u": "integer"}.get(values.dtype.kind, "text")
        if value_type == "real" and P_VALUE_COLUMN.search(str(name)):
            value_type = "p_value"
        if value_type == "text":
            serialised: list[Any] = [_format_value(value) for value in values]
        else:
            serialised = [
                _round_real(value, value_type) for value in values.to_numpy(float, na_value=math.nan).tolist()
            ]
        columns.append({"name": str(name), "type": value_type, "values": serialised})
    return columns
