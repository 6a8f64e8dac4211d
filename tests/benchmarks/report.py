"""Checking results, and printing each figure beside its target."""


class Wrong(Exception):
    """The program under test failed or gave the wrong output, so its figures would mean nothing."""


def expect(what, found, wanted):
    if found != wanted:
        raise Wrong(f"{what}: {found}, not {wanted}")


def _spell(number):
    return f"{number:,.0f}" if abs(number) >= 100 or number == int(number) else f"{number:.3g}"


def verdict(value, at_least=None, at_most=None):
    if at_least is not None:
        return f"{'>= ' + _spell(at_least):>10}  {'met' if value >= at_least else 'MISSED'}"
    if at_most is not None:
        return f"{'<= ' + _spell(at_most):>10}  {'met' if value <= at_most else 'MISSED'}"
    return ""


def line(text=""):
    print(text.rstrip(), flush=True)


def figure(name, value, unit, **target):
    line(f"{name:<46}{_spell(value):>11} {unit:<11}{verdict(value, **target)}")
