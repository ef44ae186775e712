"""What databases and Spark write into a CSV that is no CSV: lines around the rows, and backslashes before quotes."""

import re

# Anchored, and in the syntax that both Python and Arrow read.
TOOL_LINE = (
    r"(?i)^\s*("
    r"\(\d+ (rows?|row\(s\))( affected)?\)"  # psql, sqlcmd
    r"|(\d+|no) (rows?|row\(s\)|record\(s\)) (in set|selected|produced|returned|affected)\b.*"  # MySQL, Oracle, Db2
    r"|time: [\d.,]+ ms\b.*|time taken: [\d.]+ seconds.*|(time )?elapsed: *[\d:.]+s?|completion time: \d{4}-.*"
    r"|changed database context to .*|sql>.*|(?-i:COPY) \d+|timing is on\."
    r"|(warning: null value is eliminated|pl/sql procedure successfully) .*"
    r")\s*$"
)
_RULE = re.compile(r"[-=+| ]*(--|==)[-=+| ]*")


def is_tool_line(line: str, separator: str) -> bool:
    """A count of rows, a timing, or the rule under a header."""
    bare = line.replace(separator, " ").strip()
    return bool(_RULE.fullmatch(bare) or re.match(TOOL_LINE, bare) or re.match(TOOL_LINE, line))


class BackslashQuotes:
    """Rewrites Spark's "a \\" b" as "a "" b", once a field has been seen that can only be read in Spark's way."""

    def __init__(self, separator: str) -> None:
        edge = rf"[^{re.escape(separator)}\r\n]"
        start, end = rf'(?<!{edge})"', rf'"(?!{edge})'
        doubled, escaped = rf'{start}[^"]*(?:""[^"]*)*{end}', rf'{start}([^"\\]*(?:\\.[^"\\]*)*){end}'
        self._usual_first = re.compile(f"{doubled}|{escaped}", re.DOTALL)
        self._escaped_first = re.compile(f"{escaped}|{doubled}", re.DOTALL)
        self.is_proven = False

    def rewrite(self, text: str) -> str:
        """`text` starts and ends between rows."""
        if not self.is_proven and "\\" in text and '\\"' in text:
            self.is_proven = any(field[1] for field in self._usual_first.finditer(text))
        return self._escaped_first.sub(_doubled, text) if self.is_proven and "\\" in text else text


def ends_in_a_field(text: str) -> bool:
    return '"' in text and bool((text.count('"') - text.replace("\\\\", "").count('\\"')) % 2)


def _doubled(field: re.Match[str]) -> str:
    if field[1] is None:
        return field[0]
    return '"' + re.sub(r'\\(["\\])', r"\1", field[1]).replace('"', '""') + '"'
