/* Assumes a little-endian processor, as ARM, RISC-V, AVR and Xtensa boards have. */
#include "simreal_link.h"

#include <string.h>

enum { HELLO = 1, READ, ENABLE, COMMAND, PARK, RELEASE, REPLY = 0x80 };
enum { ENABLED = 1, TIMED_OUT = 2 };
enum { VERSION = 1, HEAD = 6, TAIL = 2, GAP_MICROS = 5000 };

static uint16_t crc_of(const uint8_t *bytes, size_t count) {
    uint16_t crc = 0xFFFF;
    while (count--) {
        crc ^= (uint16_t)((uint16_t)*bytes++ << 8);
        for (int bit = 0; bit < 8; bit++) crc = (uint16_t)(crc & 0x8000 ? crc << 1 ^ 0x1021 : crc << 1);
    }
    return crc;
}

static uint16_t word_at(const uint8_t *bytes) { return (uint16_t)(bytes[0] | (uint16_t)bytes[1] << 8); }

static uint8_t *append(uint8_t *end, const void *content, size_t size) { return (uint8_t *)memcpy(end, content, size) + size; }

static void release(link_state *link, uint8_t flags) {
    link->flags = flags;
    link_board_release();
}

static void drive(link_state *link, const uint8_t *payload) {
    link_command commands[LINK_MOST_JOINTS];
    if (!(link->flags & ENABLED)) return;
    for (size_t at = 0; at < link->joints * sizeof *commands; at += sizeof(float)) {
        if ((word_at(payload + at + 2) & 0x7F80) == 0x7F80) { /* NaN or infinite, even under -ffast-math */
            release(link, 0);
            return;
        }
    }
    memcpy(commands, payload, link->joints * sizeof *commands);
    link->fed_at = link_board_micros();
    link_board_drive(commands);
}

static uint8_t *append_state(const link_state *link, uint8_t *end) {
    link_motion motion[LINK_MOST_JOINTS] = {{0, 0}};
    link_imu imu = {{0}, {0}};
    const uint16_t faults = link_board_sense(motion, &imu);
    const uint32_t micros = link_board_micros();
    end = append(append(append(end, &micros, 4), &link->flags, 1), &faults, 2);
    end = append(end, motion, link->joints * sizeof *motion);
    return link->has_imu ? append(end, &imu, sizeof imu) : end;
}

static void answer(link_state *link, uint8_t type, const uint8_t *payload, size_t length) {
    uint8_t reply[HEAD + 7 + LINK_MOST_JOINTS * sizeof(link_motion) + sizeof(link_imu) + TAIL], *end = reply + HEAD;
    const size_t of_commands = link->joints * sizeof(link_command);
    uint16_t word;

    if (type == ENABLE && length == 2 + of_commands) {
        link->flags = ENABLED;
        link->watchdog_micros = 1000 * (uint32_t)word_at(payload);
        drive(link, payload + 2);
    } else if ((type == COMMAND || type == PARK) && length == of_commands) {
        if (type == PARK) link->watchdog_micros = 0;
        drive(link, payload);
    } else if (type == RELEASE) {
        release(link, 0);
    } else if (type != HELLO && type != READ) {
        return;
    }

    if (type == HELLO) {
        const uint8_t hello[] = {VERSION, link->joints, link->kind, link->has_imu};
        end = append(end, hello, sizeof hello);
    } else {
        end = type == READ ? append_state(link, end) : append(end, &link->flags, 1);
    }
    memcpy(reply, link->frame, 4);
    reply[2] |= REPLY;
    word = (uint16_t)(end - reply - HEAD);
    append(reply + 4, &word, 2);
    word = crc_of(reply + 2, (size_t)(end - reply - 2));
    link_board_send(reply, (size_t)(append(end, &word, 2) - reply));
}

int link_init(link_state *link, uint8_t joints, enum link_kind kind, int has_imu) {
    memset(link, 0, sizeof *link);
    release(link, 0);
    if (joints > LINK_MOST_JOINTS) return 1;
    link->joints = joints, link->kind = (uint8_t)kind, link->has_imu = has_imu != 0;
    return 0;
}

void link_receive(link_state *link, uint8_t byte) {
    const uint32_t now = link_board_micros();
    uint8_t *frame = link->frame;
    size_t length;

    if (now - link->byte_at > GAP_MICROS) link->received = 0; /* the rest of that frame was lost */
    link->byte_at = now;
    if (link->received == 1 && byte != 0x5A) link->received = 0;
    if (link->received == 0 && byte != 0xA5) return;
    frame[link->received++] = byte;
    if (link->received < HEAD) return;

    length = word_at(frame + 4);
    if (length > sizeof link->frame - HEAD - TAIL) {
        link->received = 0;
    } else if (link->received == HEAD + length + TAIL) {
        link->received = 0;
        link_poll(link); /* a command that comes too late must not feed the watchdog */
        if (crc_of(frame + 2, HEAD - 2 + length) == word_at(frame + HEAD + length)) answer(link, frame[2], frame + HEAD, length);
    }
}

void link_poll(link_state *link) {
    if (link->flags & ENABLED && link->watchdog_micros && link_board_micros() - link->fed_at > link->watchdog_micros)
        release(link, TIMED_OUT);
}
