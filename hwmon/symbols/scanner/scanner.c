/* The loops that pass over every byte of a file. They run in hwmon's own process; __init__.py calls them.

   A pair is a key in the upper half of a word, and a place in the lower. Where these are addresses, they
   count from the file's lowest, except the places of scan_words. */

#include <stdbool.h>
#include <stdint.h>

enum kind { CALLED, JUMPED_TO, COMPUTED, LOADED, NUMBER_IN_CODE, INDEXED, OTHERWISE_NAMED, KINDS };

enum { DIGIT_BITS = 11, PAIR_DISTANCE = 256 };

/* All fields are words, so that Python can treat this as an array. */
struct scan {
    uint64_t lowest, size;         /* of the file in memory */
    uint64_t code_start, code_end; /* counted from `lowest` */
    uint64_t is_fixed;             /* The code is not position-independent. */
    uint64_t *pairs, room;         /* `room` pairs for each kind */
    uint64_t found[KINDS];
    struct {
        uint64_t page, set_at, is_held;
    } registers[32]; /* what arm64's last adrp put into each */
};

static void add(struct scan *scan, enum kind kind, uint64_t target, uint64_t place) {
    if (target <= scan->size && scan->found[kind] < scan->room) {
        scan->pairs[kind * scan->room + scan->found[kind]] = target << 32 | place;
        scan->found[kind]++;
    }
}

static uint32_t read_32(const uint8_t *at) {
    uint32_t value;
    __builtin_memcpy(&value, at, sizeof value);
    return value;
}

static bool is_call_or_jump(uint8_t opcode) { return opcode == 0xE8 || opcode == 0xE9; }

static bool is_long_branch(const uint8_t *opcode) { return opcode[0] == 0x0F && opcode[1] >> 4 == 8; }

/* The last opcode byte of mov, movzx, movsx, cmp, arithmetic and vector loads. */
static bool is_load(uint8_t opcode) {
    static const uint8_t loads[] = {0x8A, 0x8B, 0xB6, 0xB7, 0xBE, 0xBF, 0x63, 0x38, 0x39,
                                    0x3A, 0x3B, 0x80, 0x81, 0x83, 0x02, 0x03, 0x23, 0x32,
                                    0x33, 0x10, 0x28, 0x6E, 0x6F, 0x7E, 0xF6};
    for (unsigned index = 0; index < sizeof loads; index++)
        if (loads[index] == opcode) return true;
    return false;
}

static enum kind kind_of_operand(const uint8_t *field) {
    if (field[-2] == 0x8D) return COMPUTED;
    bool is_in_a_distance = is_long_branch(field - 3) || is_call_or_jump(field[-3]);
    return is_load(field[-2]) && !is_in_a_distance ? LOADED : OTHERWISE_NAMED;
}

static void add_number(struct scan *scan, const uint8_t *field, uint64_t number, uint64_t place) {
    bool is_move = field[-2] == 0x89 || field[-2] == 0x8B || field[-2] == 0x8D;
    if (is_call_or_jump(field[-1]) || (is_move && (field[-1] & 0xC7) == 5)) return;
    if (number >= scan->code_start && number < scan->code_end)
        add(scan, NUMBER_IN_CODE, number, place);
    else if (number >= scan->code_end && (field[-1] & 0xC7) == 0xC5) /* an index times 8, and no base */
        add(scan, INDEXED, number, place);
    else
        add(scan, OTHERWISE_NAMED, number, place);
}

/* Takes each of `size` bytes for the start of a 32-bit field. It reads three more on either side. */
void scan_x86_64(struct scan *scan, const uint8_t *code, uint64_t size, uint64_t start) {
    for (uint64_t at = 0; at < size; at++) {
        const uint8_t *field = code + at;
        uint64_t place = start + at;
        uint64_t target = place + 4 + (int32_t)read_32(field);
        if (field[-1] == 0xE8)
            add(scan, CALLED, target, place);
        else if (field[-1] == 0xE9 || is_long_branch(field - 2))
            add(scan, JUMPED_TO, target, place);
        else if ((field[-1] & 0xC7) == 5 && target <= scan->size)
            add(scan, kind_of_operand(field), target, place);
        if (scan->is_fixed && read_32(field) - scan->lowest <= scan->size)
            add_number(scan, field, read_32(field) - scan->lowest, place);
    }
}

static int64_t signed_field(uint32_t word, int shift, int width) {
    return (int32_t)(word << (32 - shift - width)) >> (32 - width);
}

/* An add or a load, which may supply the low bits of an address whose page an adrp has given. */
static void add_use_of_page(struct scan *scan, uint32_t word, bool is_add, uint64_t place) {
    unsigned base = word >> 5 & 31;
    unsigned scale = is_add ? 0 : (word & 0x04800000) == 0x04800000 ? 4 : word >> 30;
    uint64_t target = scan->registers[base].page + ((word >> 10 & 0xFFF) << scale);
    if (scan->registers[base].is_held && place - scan->registers[base].set_at < PAIR_DISTANCE)
        add(scan, is_add ? COMPUTED : LOADED, target, place);
    else if (is_add && scan->registers[base].set_at)
        add(scan, OTHERWISE_NAMED, target, place);
    if (is_add || !(word & 0x04000000)) /* It sets a general register. */
        scan->registers[word & 31].is_held = false;
}

void scan_aarch64(struct scan *scan, const uint8_t *code, uint64_t size, uint64_t start) {
    for (uint64_t at = 0; at + 4 <= size; at += 4) {
        uint32_t word = read_32(code + at);
        uint64_t place = start + at;
        uint64_t distance = signed_field(word, 5, 19) * 4 + (word >> 29 & 3);
        bool is_add = word >> 22 == 0x244;
        if ((word & 0x7C000000) == 0x14000000) {
            add(scan, word >> 31 ? CALLED : JUMPED_TO, place + signed_field(word, 0, 26) * 4, place);
        } else if ((word & 0x3B000000) == 0x18000000 && word >> 30 != 3) { /* a load of a literal */
            add(scan, LOADED, place + signed_field(word, 5, 19) * 4, place);
        } else if ((word & 0x9F000000) == 0x10000000) { /* adr */
            add(scan, COMPUTED, place + distance, place);
            scan->registers[word & 31].is_held = false;
        } else if ((word & 0x9F000000) == 0x90000000) { /* adrp */
            scan->registers[word & 31].page = (place & ~(uint64_t)0xFFF) + (distance << 12);
            scan->registers[word & 31].set_at = place;
            scan->registers[word & 31].is_held = true;
        } else if (is_add || ((word & 0x3B000000) == 0x39000000 && word >> 22 & 3)) {
            add_use_of_page(scan, word, is_add, place);
        }
    }
}

/* The words that point into the code, or to its end. */
void scan_words(struct scan *scan, const uint8_t *data, uint64_t size, uint64_t start) {
    for (uint64_t at = 0; at + 8 <= size; at += 8) {
        uint64_t word;
        __builtin_memcpy(&word, data + at, sizeof word);
        word -= scan->lowest;
        if (word >= scan->code_start && word <= scan->code_end) add(scan, NUMBER_IN_CODE, word, start + at);
    }
}

/* Each key is where a name starts in `strings`. It becomes a hash of the name, up to any dot or version. */
void hash_stems(uint64_t *pairs, uint64_t count, const uint8_t *strings, uint64_t size) {
    for (uint64_t index = 0; index < count; index++) {
        uint32_t hash = 0;
        for (uint64_t at = pairs[index] >> 32; at < size; at++) {
            if (!strings[at] || strings[at] == '.' || strings[at] == '@') break;
            hash = hash * 257 + strings[at];
        }
        pairs[index] = (uint64_t)hash << 32 | (uint32_t)pairs[index];
    }
}

/* One round of a radix sort. `places` has a zero for each value of a digit. */
void sort_by_digit(const uint64_t *pairs, uint64_t count, uint64_t *sorted, uint64_t *places,
                   uint64_t shift) {
    uint64_t mask = (1 << DIGIT_BITS) - 1;
    for (uint64_t index = 0; index < count; index++) places[pairs[index] >> shift & mask]++;
    uint64_t next = 0;
    for (uint64_t digit = 0; digit <= mask; digit++) {
        uint64_t with_digit = places[digit];
        places[digit] = next;
        next += with_digit;
    }
    for (uint64_t index = 0; index < count; index++)
        sorted[places[pairs[index] >> shift & mask]++] = pairs[index];
}
