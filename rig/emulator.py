"""An emulated hand on a loopback socket. It prints the port to give to --port.

python -m rig.emulator
python -m rig.emulator --boot --block 3 0.4
"""

import time
from contextlib import suppress

from rig.cli import Parser
from rig.helpers import config
from rig.sim.firmware import VERSIONS, Firmware
from rig.sim.port import Emulator


def main() -> None:
    parser = Parser(__doc__)
    parser.add_argument("--side", choices=config.SIDES, default="right")
    parser.add_argument("--boot", action="store_true", help="start with boot text and homing")
    parser.add_argument(
        "--old-firmware",
        nargs="?",
        choices=VERSIONS,
        const=VERSIONS[0],
        default=VERSIONS[-1],
        help="by default 0.1.0, which cannot release",
    )
    parser.add_argument("--no-power", action="store_true", help="6 V has been off since boot")
    parser.add_argument("--late", type=float, default=0.0, metavar="SECONDS", help="delay replies")
    parser.add_argument(
        "--block",
        type=float,
        nargs=2,
        metavar=("ACTUATOR", "FRACTION"),
        help="stall actuator 0-6 beyond this fraction of its range",
    )
    args = parser.parse_args()
    if args.block and args.block[0] not in range(config.N_JOINTS):
        parser.error("--block needs an actuator from 0 to 6")
    firmware = Firmware(time.perf_counter(), args.side, args.old_firmware)
    firmware.powered, firmware.reply_delay_s = not args.no_power, args.late
    if args.block:
        firmware.servos[int(args.block[0])].blocked_at = args.block[1]
    if args.boot:
        firmware.reset()
    with Emulator(firmware=firmware) as emulator, suppress(KeyboardInterrupt):
        print(emulator.port, flush=True)
        while True:
            time.sleep(1)


if __name__ == "__main__":
    main()
