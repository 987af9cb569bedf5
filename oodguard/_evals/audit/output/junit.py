"""An audit as JUnit XML, with a test case for each gate."""

from xml.etree import ElementTree

from oodguard._core.formatting import plain
from oodguard._evals.audit.marking.result import AuditResult
from oodguard._evals.audit.output.provenance import provenance

# An inconclusive gate is an error, because CI systems show a skipped test as green.
_ELEMENTS = {"fail": "failure", "inconclusive": "error"}
_NOT_XML = dict.fromkeys((0xFFFE, 0xFFFF), "\N{REPLACEMENT CHARACTER}")


def to_junit(result: AuditResult) -> str:
    verdicts = [gate.verdict for gate in result.gates]
    totals = {
        "name": "oodguard audit",
        "tests": str(len(verdicts)),
        "failures": str(verdicts.count("fail")),
        "errors": str(verdicts.count("inconclusive")),
        "time": f"{result.record.seconds:.3f}",
    }
    root = ElementTree.Element("testsuites", totals)
    started = f"{result.record.started_at:%Y-%m-%dT%H:%M:%S}"
    suite = ElementTree.SubElement(root, "testsuite", totals, skipped="0", timestamp=started)
    properties = ElementTree.SubElement(suite, "properties")
    for name, value in provenance(result).items():
        ElementTree.SubElement(properties, "property", name=name, value=_text(value))
    for gate in result.gates:
        case = ElementTree.SubElement(suite, "testcase", classname="oodguard.audit", name=gate.name)
        message = _text(gate.message)
        if element := _ELEMENTS.get(gate.verdict):
            ElementTree.SubElement(case, element, type=gate.verdict, message=message).text = message
        else:
            ElementTree.SubElement(case, "system-out").text = message
    ElementTree.indent(root)
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{ElementTree.tostring(root, "unicode")}\n'


def _text(text: str) -> str:
    return plain(text).translate(_NOT_XML)
