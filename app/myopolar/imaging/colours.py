"""The colour scales of nuclear medicine, from no uptake to the maximum."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

ColourTable = NDArray[np.uint8]  # (256, 3): red, green and blue

LEVELS = 256

# Each scale runs straight between these `level:colour` stops.
_STOPS = {
    "grey": "0:000000 255:ffffff",
    "inverse-grey": "0:ffffff 255:000000",
    # DICOM's well-known palettes (PS3.6 Annex B).
    "hot-iron": "0:000000 127:fe0000 191:ff7e00 255:ffffff",
    "hot-metal-blue": "0:000000 85:0000a7 102:3200c8 119:5a0096 136:8c2032 144:a42f1a 153:be4000 "
    "170:ff6000 230:ffd1b0 255:ffffff",
    "pet": "0:000000 63:00807d 128:8000ff 192:ff8000 255:ffffff",
    "pet-20-step": "0:000000 12:000000 13:600050 25:600050 26:303050 38:303050 39:303070 50:303070 "
    "51:505080 63:505080 64:6060b0 76:6060b0 77:7070c0 89:7070c0 90:8080e0 101:8080e0 "
    "102:306030 114:306030 115:309030 127:309030 128:50c050 140:50c050 141:40e040 "
    "152:40e040 153:e0e050 165:e0e050 166:d0d060 178:d0d060 179:d0b040 191:d0b040 "
    "192:d09000 203:d09000 204:c06000 216:c06000 217:b03000 229:b03000 230:ff0000 "
    "242:ff0000 243:ffffff 255:ffffff",
    # As Matplotlib draws them.
    "hot": "0:0b0000 93:ff0000 190:fffe00 255:ffffff",
    "jet": "0:000080 28:0000ff 32:0000ff 86:00d8ff 90:02e8f4 96:16ffe1 163:eeff09 166:f8f500 "
    "169:ffea00 227:ff1300 232:e80000 255:800000",
    "rainbow": "0:8000ff 35:396bf9 64:00b5eb 80:20d5e1 94:3dead5 108:58f8c9 123:76ffb9 "
    "136:90feab 155:b6f193 172:d9da7d 191:feb562 220:ff6b37 255:ff0000",
    "nipy-spectral": "0:000000 13:770088 25:870098 26:83009a 38:0300aa 39:0000ad 51:0000dd "
    "64:0078dd "
    "76:0098dd 89:00aaab 102:00aa88 115:009a00 153:00ff00 166:bcff00 179:efed00 "
    "191:ffcd00 204:ff9900 216:ff0900 217:fe0000 229:de0000 242:cc0000 243:cc0c0c "
    "255:cccccc",
    "turbo": "0:30123b 10:3b2f80 22:4451bf 29:4664da 36:4776ee 42:4685fa 48:4294ff 52:3d9efe "
    "60:2fb2f4 74:1ad2d2 85:1ae4b6 90:22ebaa 98:38f491 112:6dfe62 122:92ff47 "
    "129:a7fc3a 137:bcf534 146:d2e935 158:ebd339 171:fbb838 186:fe9029 195:f9751d "
    "206:ed5510 218:dc3b07 237:b21a01 255:7a0403",
    "viridis": "0:440154 13:481467 30:472a7a 58:3e4c8a 81:32648e 125:218e8d 141:1e9d89 "
    "153:22a884 162:2ab07f 174:3bbb75 193:60ca60 215:95d840 233:c5e021 240:d8e219 "
    "246:e7e419 255:fde725",
    "inferno": "0:000004 9:040314 19:0e092b 26:180c3c 40:2f0a5b 51:420a68 64:57106e 83:751b6e "
    "105:982766 122:b3325a 146:d44842 172:ef6c23 194:fa9207 201:fc9f07 209:fcae12 "
    "225:f8cd37 233:f4dd4f 244:f1f179 255:fcffa4",
    "magma": "0:000004 12:06051a 27:160f3b 37:241253 48:36106b 62:4e117b 79:681c81 105:912b81 "
    "125:b2357b 149:d8456c 160:e75263 172:f2645c 192:fc8961 216:feb67c 235:fed89a "
    "255:fcfdbf",
    "plasma": "0:0d0887 7:20068f 31:4b03a1 55:7100a8 65:8004a8 91:a31e9a 110:ba3388 138:d5536f "
    "173:ef7c51 202:fca338 224:fdc527 233:fbd324 251:f2f227 255:f0f921",
}
SCALES = tuple(_STOPS)


def colour_table(name: str) -> ColourTable:
    """One of `SCALES`."""
    stops = [stop.split(":") for stop in _STOPS[name].split()]
    return blend(
        [tuple(bytes.fromhex(colour)) for _, colour in stops], [int(at) for at, _ in stops]
    )


def blend(colours: Sequence[Sequence[int]], levels: Sequence[int] | None = None) -> ColourTable:
    """A table through these colours, which are evenly spaced unless `levels` places them."""
    at = np.linspace(0, LEVELS - 1, len(colours)) if levels is None else np.array(levels)
    channels = [np.interp(np.arange(LEVELS), at, channel) for channel in np.transpose(colours)]
    return np.stack(channels, axis=1).round().astype(np.uint8)
