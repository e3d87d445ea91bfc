"""Prints `N passed, N failed` from Bazel's events, a JUnit report and a count of failed steps."""

import json
import sys
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import unquote, urlparse
from xml.etree import ElementTree


def outcome(case: ElementTree.Element) -> str:
    tags = {child.tag for child in case}
    if tags & {"failure", "error"}:
        return "failed"
    return "skipped" if "skipped" in tags else "passed"


def reports(events: Path) -> Iterator[Path]:
    for line in events.read_text().splitlines():
        for output in json.loads(line).get("testResult", {}).get("testActionOutput", []):
            if output["name"] == "test.xml":
                yield Path(unquote(urlparse(output["uri"]).path))


if __name__ == "__main__":
    files = [
        path for path in (*reports(Path(sys.argv[1])), Path(sys.argv[2])) if path.stat().st_size
    ]
    totals = Counter(
        outcome(case) for path in files for case in ElementTree.parse(path).iter("testcase")
    )
    # A step that failed without a failing case, such as a linter or the build, still counts.
    print(f"{totals['passed']} passed, {max(totals['failed'], int(sys.argv[3]))} failed")
