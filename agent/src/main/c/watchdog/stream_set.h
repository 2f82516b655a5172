/* A bit set of indexes into sw_record.streams. Any thread; signal-safe. */
#ifndef SW_STREAM_SET_H
#define SW_STREAM_SET_H

#include "record/layout.h"
#include "util/base.h"

struct sw_stream_set {
  uint64_t words[SW_MAX_STREAMS / 64];
};

static inline void sw_stream_set_add(struct sw_stream_set *set, int index) {
  set->words[index / 64] |= 1ULL << index % 64;
}

static inline bool sw_stream_set_contains(const struct sw_stream_set *set, int index) {
  return set->words[index / 64] >> index % 64 & 1;
}

static inline void sw_stream_set_add_all(struct sw_stream_set *set, const struct sw_stream_set *other) {
  for (size_t i = 0; i < ARRAY_LENGTH(set->words); i++) set->words[i] |= other->words[i];
}

static inline bool sw_stream_set_intersects(const struct sw_stream_set *set, const struct sw_stream_set *other) {
  uint64_t common = 0;
  for (size_t i = 0; i < ARRAY_LENGTH(set->words); i++) common |= set->words[i] & other->words[i];
  return common;
}

static inline bool sw_stream_set_is_empty(const struct sw_stream_set *set) {
  return !sw_stream_set_intersects(set, set);
}

#endif
