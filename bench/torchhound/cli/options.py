"""Options that several commands share."""

from enum import StrEnum
from typing import Annotated

import typer


class Format(StrEnum):
    text = "text"
    markdown = "markdown"
    json = "json"


FormatOption = Annotated[Format, typer.Option("--format", help="How to print the result.")]
StoreOption = Annotated[
    str | None, typer.Option("--store", metavar="FOLDER|URL", help="A folder, or s3://bucket/prefix.")
]
SuiteOption = Annotated[
    str | None, typer.Option("--suite", metavar="NAME|FILE", help="A built-in suite or a suite file.")
]
KeywordOption = Annotated[
    str, typer.Option("-k", metavar="TEXT", help="Only the cases whose names hold this.")
]
DeviceOption = Annotated[str, typer.Option("--device", help="cpu, cuda or cuda:N.")]
WithOption = Annotated[
    list[str] | None, typer.Option("--with", metavar="REQUIREMENT", help="Install this beside each build.")
]
