"""The messages of Unitree's Go2, `unitree_go`, and of its G1, `unitree_hg`, as C lays them out."""

from functools import partial

from simreal.runtime.drivers.unitree_dds import layout_of

SLOTS, HG_SLOTS = 20, 35
BUTTONS = slice(2, 4)
"""The bytes of `wireless_remote` that have a bit for each button, low byte first."""
SELECT, L2, B = 1 << 3, 1 << 5, 1 << 9

_go = partial(layout_of, "unitree_go")
_HEADER = {"head": "2u1", "level_flag": "u1", "frame_reserve": "u1", "sn": "2u4", "version": "2u4", "bandwidth": "u2"}
_MOTOR_CMD = _go("MotorCmd_", mode="u1", q="f4", dq="f4", tau="f4", kp="f4", kd="f4", reserve="3u4")
LOW_CMD = _go(
    "LowCmd_",
    **_HEADER,
    motor_cmd=(_MOTOR_CMD, SLOTS),
    bms_cmd=_go("BmsCmd_", off="u1", reserve="3u1"),
    wireless_remote="40u1",
    led="12u1",
    fan="2u1",
    gpio="u1",
    reserve="u4",
    crc="u4",
)
_MOTOR_STATE = _go(
    "MotorState_",
    mode="u1",
    **dict.fromkeys(("q", "dq", "ddq", "tau_est", "q_raw", "dq_raw", "ddq_raw"), "f4"),
    temperature="u1",
    lost="u4",
    reserve="2u4",
)
_BMS_STATE = _go(
    "BmsState_",
    **dict.fromkeys(("version_high", "version_low", "status", "soc"), "u1"),
    current="i4",
    cycle="u2",
    bq_ntc="2u1",
    mcu_ntc="2u1",
    cell_vol="15u2",
)
LOW_STATE = _go(
    "LowState_",
    **_HEADER,
    imu_state=_go("IMUState_", quaternion="4f4", gyroscope="3f4", accelerometer="3f4", rpy="3f4", temperature="u1"),
    motor_state=(_MOTOR_STATE, SLOTS),
    bms_state=_BMS_STATE,
    foot_force="4i2",
    foot_force_est="4i2",
    tick="u4",
    wireless_remote="40u1",
    bit_flag="u1",
    adc_reel="f4",
    temperature_ntc1="u1",
    temperature_ntc2="u1",
    power_v="f4",
    power_a="f4",
    fan_frequency="4u2",
    reserve="u4",
    crc="u4",
)

_hg = partial(layout_of, "unitree_hg")
HG_LOW_CMD = _hg(
    "LowCmd_",
    mode_pr="u1",
    mode_machine="u1",
    motor_cmd=(_hg("MotorCmd_", mode="u1", q="f4", dq="f4", tau="f4", kp="f4", kd="f4", reserve="u4"), HG_SLOTS),
    reserve="4u4",
    crc="u4",
)
_HG_MOTOR_STATE = _hg(
    "MotorState_",
    mode="u1",
    **dict.fromkeys(("q", "dq", "ddq", "tau_est"), "f4"),
    temperature="2i2",
    vol="f4",
    sensor="2u4",
    motorstate="u4",
    reserve="4u4",
)
HG_LOW_STATE = _hg(
    "LowState_",
    version="2u4",
    mode_pr="u1",
    mode_machine="u1",
    tick="u4",
    imu_state=_hg("IMUState_", quaternion="4f4", gyroscope="3f4", accelerometer="3f4", rpy="3f4", temperature="i2"),
    motor_state=(_HG_MOTOR_STATE, HG_SLOTS),
    wireless_remote="40u1",
    reserve="4u4",
    crc="u4",
)
