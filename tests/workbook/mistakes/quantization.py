from minikernels.workbook.exercises import ALL, edited

ENCODE = ALL["encode"].solution
PACK = ALL["pack_codes"].solution
SIGNED = ALL["signed_codes"].solution
LATE = ALL["late_scale"].solution

MISTAKES = {
    "encode": {
        edited(ENCODE, "roundf", "floorf"): "codes[",
        edited(ENCODE, "/ 15", "/ 16"): "codes[",
    },
    "pack_codes": {
        edited(PACK, "(4 * i)", "(28 - 4 * i)"): "words[0] is",
        edited(PACK, "8 * at + i", "at + i"): "words[1] is",
    },
    "signed_codes": {
        edited(SIGNED, "if (code >= 8) code -= 16", "code -= 8"): "weights[0] is",
        edited(SIGNED, ">= 8", "> 8"): "is 4, and should be -4",
    },
    "late_scale": {
        edited(LATE, "offsets[at] * inputs", "offsets[at]"): "y[0] is",
        edited(LATE, "(word >>", "(words[at] >>"): "once",
    },
}
