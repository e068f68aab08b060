"""Channels, ports, safety parameters and default paths. Angles are degrees, times seconds."""

from pathlib import Path

VERSION = "0.2.0"

# The operator's hand, each 0..1 after calibration.
CHANNELS = ("thumb spread", "thumb swing", "thumb curl", "index", "middle", "ring", "little")
N_CHANNELS = len(CHANNELS)
SIDES = ("left", "right")

# The robot, in the SDK's seven-joint order.
JOINTS = ("thumb_cmc_abd", "thumb_cmc_flex", "thumb_curl", "index", "middle", "ring", "little")
N_JOINTS = len(JOINTS)  # and of actuators, which are in the same order
JOINT_LIMITS_DEG = (100.0, 55.0, 90.0, 90.0, 90.0, 90.0, 90.0)

# (lowest, highest) of each thumb joint, for a unit that has not been probed. The abd servo loads
# up at exactly 0, and the stops at the far ends draw the most current; the four pinches lie inside.
# The firmware mirrors a left hand itself, and nothing known sets the two apart.
THUMB_SAFE_RANGE = {
    "right": ((3.0, 98.0), (0.0, 52.0), (0.0, 60.0)),
    "left": ((3.0, 98.0), (0.0, 52.0), (0.0, 60.0)),
}
# Nearer to 0, a position's high byte is 1, 2 or 3: the opcodes of HOMING, SET_ID and TRIM.
WIRE_FLOOR_DEG = 1.6
FINGER_TRAVEL_CAP_DEG = 75.0  # at 90 a finger is on its hard stop and draws over 3 A
PINCH_GAP_MM = 20.0  # the vendor's pinches touch on a real hand at 11-21 mm in the model

# Every ESP32-S3 board has this USB id, so a match is a candidate, not proof of a hand.
USB_ID = (0x303A, 0x1001)
BAUD = 921_600
PORT_VARIABLE = "AERO_HAND_PORT"

# Motion. A slew is the most that a joint may move, as a fraction of its range, per SLEW_PERIOD_S.
DRIVER_HZ = 100  # the rate of the firmware's telemetry cache
SLEW_PERIOD_S = 1 / 30
DEFAULT_SLEW = 0.05
RAMP_SLEW = 0.05  # until the robot has caught up with the operator, whatever --slew says
EASE_OPEN_SLEW = 0.025  # slow enough that a held object slides out
# Frames have stopped after 2.5 frame periods, within these bounds: 6 fps must not count as stopped.
STALE_TARGET_S = (0.1, 0.25)
FROZEN_WINDOW_S = 1.0  # a window that takes no keys for this long cannot take SPACE either
MAX_STEP_S = 0.02  # time that the driver lost is not made up in one jump
ENTRY_STEP_DEG = 3.0  # a hand at rest is this far outside its safe range: the first frame enters it
LOST_RELEASE_S = 5.0  # long enough to step out of view and back without dropping an object
REARM_QUIET_S = 0.8  # longer than a double press, and than the usual delay before a key repeats

# Force. A stall reaches the servo's cut-out in 2 min at the firmware's 700, in over 10 min at 500.
TORQUE_CAP = 500
OVERCURRENT_MA = 2500.0  # above the vendor's pinches (2170), below a hard stop (3100)
OVERCURRENT_S = 0.3  # ignores the surge as a servo starts
RELIEVED_MA = 2200.0  # backing off stops here, clear of the threshold
BACK_OFF_SLEW = 0.02  # gentle, so that the grip loosens without letting go
OVERCURRENT_RELEASE_S = 2.0  # backing off has not helped: something is jammed
WARM_C = 55.0
HOT_C = 65.0  # before the firmware's own cap at 70 and the servo's cut-out at 80

# The link.
REPLY_TIMEOUT_S = 0.25  # rides out late replies, yet a stall cannot hide in the silence
WRITE_TIMEOUT_S = 0.05
NO_REPLY_S = 10.0  # covers an ordinary homing whose boot text we opened the port too late to see
FROZEN_SERVO_S = 0.5  # a servo's readings may stand still this long while it is told to move
FROZEN_SERVO_TRAVEL = 0.15  # ... by this fraction of its range
HOMING_TIMEOUT_S = 45.0  # homing takes about 4 s, at worst 40 s

# --probe
PROBE_TORQUE = 350  # low, yet enough to hold the thumb anywhere that it moves freely
PROBE_SLEW = 0.01
PROBE_STOP_MA = 2000.0  # short of OVERCURRENT_MA, and reachable at PROBE_TORQUE
PROBE_MARGIN_DEG = 5.0  # kept clear of the angle at which the current rose
REST_MA = 700.0  # twice what a well-homed open hand draws

CALIBRATION_PATH = Path("calibration.json")  # the user's own
BUNDLED_CALIBRATION_PATH = Path(__file__).parent / "rig" / "calibration.json"
DEMOS_PATH = Path("data/teleop_demos.npz")
POLICY_PATH = Path("teleop_policy.pt")
MODEL_PATH = Path("hand_landmarker.task")


class UserError(ValueError):
    """Something that the user can put right. The message names the cause and the remedy."""
