"""Prints src/codec/powers_of_ten.c."""

LEAST, MOST = -342, 324  # as in src/codec/decimal.h


def leading_bits(exponent: int) -> int:
    """The first 128 bits of 10 ** exponent, cut off and not rounded."""
    scaled: int = (10 ** max(exponent, 0) << 2000) // 10 ** max(-exponent, 0)
    return scaled >> (scaled.bit_length() - 128)


def main() -> None:
    halves = [divmod(leading_bits(exponent), 1 << 64) for exponent in range(LEAST, MOST + 1)]
    entries = [f"{{0x{high:016x}, 0x{low:016x}}}," for high, low in halves]
    print("// Printed by scripts/make_powers_of_ten.py.")
    print('#include "codec/decimal.h"\n')
    print("const conch_power_of_ten conch_powers_of_ten[] = {")
    for first in range(0, len(entries), 2):
        print("   ", *entries[first : first + 2])
    print("};")


if __name__ == "__main__":
    main()
