#define SIGN 0x80000000u

// An integer that sorts as the float does, with -0 as 0 and NaN lowest.
uint key_of(uint bits) {
    return (bits & ~SIGN) > 0x7f800000u ? 0 : bits > SIGN ? ~bits : bits | SIGN;
}
