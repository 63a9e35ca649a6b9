"""`base:45>4`: write a decimal number in base 4 or 8."""

from unbraid.research.benchmark.family import Family, write_trace


def _in_base(number: int, base: int) -> str:
    rest, digit = divmod(number, base)
    return (_in_base(rest, base) if rest else "") + str(digit)


def repeated_division(number: int, base: int) -> str:
    rest, steps = number, []
    while rest:
        steps.append(f"{rest}/{base}={rest // base}r{rest % base}")
        rest //= base
    return write_trace(steps, _in_base(number, base))


def via_binary(number: int, base: int) -> str:
    answer, bits = _in_base(number, base), base.bit_length() - 1
    groups = [f"{int(digit):0{bits}b}={digit}" for digit in answer]
    return write_trace([f"{number}={number:b}", *groups], answer)


def decomposition(number: int, base: int) -> str:
    answer = _in_base(number, base)
    rest, steps = number, []
    for power in reversed(range(len(answer))):
        place = base**power
        steps.append(f"{rest}={rest // place}*{place}+{rest % place}")
        rest %= place
    return write_trace(steps, answer)


FAMILY = Family(
    name="base",
    ranges=lambda size: [range(size["smallest"], size["largest"] + 1), (4, 8)],
    write=lambda number, base: f"{number}>{base}",
    strategies={
        "repeated-division": repeated_division,
        "via-binary": via_binary,
        "decomposition": decomposition,
    },
)
