"""The columns of the CoIL Challenge 2000 data, and how Zhang's study merged their values."""

_POSTCODE_AREA = """
    MOSTYPE MAANTHUI MGEMOMV MGEMLEEF MOSHOOFD MGODRK MGODPR MGODOV MGODGE MRELGE MRELSA
    MRELOV MFALLEEN MFGEKIND MFWEKIND MOPLHOOG MOPLMIDD MOPLLAAG MBERHOOG MBERZELF MBERBOER
    MBERMIDD MBERARBG MBERARBO MSKA MSKB1 MSKB2 MSKC MSKD MHHUUR MHKOOP MAUT1 MAUT2 MAUT0
    MZFONDS MZPART MINKM30 MINK3045 MINK4575 MINK7512 MINK123M MINKGEM MKOOPKLA
"""
_POLICIES = """
    WAPART WABEDR WALAND PERSAUT BESAUT MOTSCO VRAAUT AANHANG TRACTOR WERKT BROM LEVEN
    PERSONG GEZONG WAOREG BRAND ZEILPL PLEZIER FIETS INBOED BYSTAND
"""
# P is the contribution to policies of a kind, and A their number.
_OWNERSHIP = [measure + policy for measure in "PA" for policy in _POLICIES.split()]
_TOO_RARE = ("VRAAUT", "ZEILPL")

TARGET = "CARAVAN"
NAMES = [*_POSTCODE_AREA.split(), *_OWNERSHIP, TARGET]

# The study's 42 columns. Ownership is cut into none and some, unless finer cuts follow.
CUT_POINTS = {name: [1] for name in [*_OWNERSHIP, TARGET] if name[1:] not in _TOO_RARE} | {
    "MGEMLEEF": [3, 4, 5],
    "MOSHOOFD": [2, 3, 5, 6, 7, 8, 9, 10],
    "MKOOPKLA": [3, 4, 5, 6, 7],
    "PWAPART": [1, 2],
    "PWALAND": [2, 4],
    "PPERSAUT": [1, 6],
    "PMOTSCO": [1, 5],
    "PTRACTOR": [1, 4],
    "PWERKT": [2],
    "PBROM": [1, 3, 4],
    "PLEVEN": [1, 3, 4, 5],
    "PBRAND": [1, 3, 4, 5],
    "APERSAUT": [1, 2],
    "ATRACTOR": [1, 2],
    "ALEVEN": [1, 2],
    "ABRAND": [1, 2],
    "AFIETS": [1, 2],
}
