"""Implements the `number` check, which compares the one number in a text file with the expected one."""

from aos_operator.api.checks import DecimalMark, NumberCheck
from aos_operator.api.problems import invisible_character_hint
from aos_operator.grading.checks.context import CheckContext, CheckOutcome, normalize_text, quote
from aos_operator.grading.checks.decimals import format_expected, is_close, number_readings, to_decimal


def check(spec: NumberCheck, context: CheckContext) -> CheckOutcome:
    text = normalize_text(context.output(spec.path).text())
    if not (values := number_readings(text)):
        hint = invisible_character_hint(text)
        return CheckOutcome(0, f"{spec.path} holds {quote(text)}, which is not one finite number{hint}")
    if "," in text and len(set(values.values())) > 1:
        either = " or ".join(map(str, values.values()))
        return CheckOutcome(0, f"{spec.path} holds {text}, which is ambiguous: it could be {either}")
    found = values[DecimalMark.POINT if DecimalMark.POINT in values else DecimalMark.COMMA]
    expected = to_decimal(spec.expected)
    passes = is_close(found, expected, spec.tolerance)
    verb = "which is" if passes else "not"
    return CheckOutcome(
        passes, f"{spec.path} holds {found:.30g}, {verb} {format_expected(expected, spec.tolerance)}"
    )
