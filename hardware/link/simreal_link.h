/* The microcontroller's end of simreal's serial link. C99, with no heap. Write the link_board_ functions, pass each
 * byte that arrives to link_receive, and call link_poll at least every millisecond. Call both from one context.
 *
 * A frame is  A5 5A, type, sequence, length (2), payload, CRC (2).  Numbers are little-endian, and floats are IEEE
 * single precision in SI units. The CRC is CRC-16/CCITT-FALSE of type to payload. Each request gets one reply, with
 * the same sequence and 0x80 added to its type. A frame that is not sound gets none.
 *
 *   type       request                      reply
 *   1 HELLO                                 version, joints, kind, has_imu
 *   2 READ                                  microseconds (4), flags, faults (2), link_motion[], and any link_imu
 *   3 ENABLE   watchdog ms (2), commands    flags
 *   4 COMMAND  link_command[]               flags     the only request that feeds the watchdog
 *   5 PARK     link_command[]               flags     a last command, which disarms the watchdog
 *   6 RELEASE                               flags
 *
 * Flags: 1, enabled; 2, the watchdog has run out. Only ENABLE switches torque on again. */
#ifndef SIMREAL_LINK_H
#define SIMREAL_LINK_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#ifndef LINK_MOST_JOINTS
#define LINK_MOST_JOINTS 12 /* up to 32 */
#endif

enum link_kind { LINK_POSITION, LINK_TORQUE, LINK_VOLTAGE };

typedef struct { float position, velocity; } link_motion;
typedef struct { float gyro[3], orientation[4]; } link_imu;
/* Drive a joint by kp * (position - q) - kd * q' + effort. */
typedef struct { float position, kp, kd, effort; } link_command;

typedef struct {
    uint8_t joints, kind, has_imu, flags;
    uint32_t watchdog_micros, fed_at, byte_at;
    size_t received;
    uint8_t frame[10 + sizeof(link_command) * LINK_MOST_JOINTS];
} link_state;

/* Releases the motors. Returns 0, or 1 if there are more than LINK_MOST_JOINTS. */
int link_init(link_state *link, uint8_t joints, enum link_kind kind, int has_imu);
void link_receive(link_state *link, uint8_t byte);
void link_poll(link_state *link);

uint32_t link_board_micros(void);
void link_board_send(const uint8_t *bytes, size_t count);
/* Returns your own fault bits. Any of them stops the robot. */
uint16_t link_board_sense(link_motion motion[], link_imu *imu);
void link_board_drive(const link_command commands[]);
void link_board_release(void);

#ifdef __cplusplus
}
#endif
#endif
