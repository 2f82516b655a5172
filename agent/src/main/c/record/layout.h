/*
 * The single definition of the flight record's layout, together with layout_streams.h and layout_calls.h. The build
 * generates Java's Layout class from these files; layout_macros.h defines the notation.
 *
 * A record starts with a directory of its sections, each an array of one struct. Readers skip unknown sections and
 * trailing members, and treat missing ones as zero. A new section, or a new member at the end of a section's struct,
 * therefore needs no new SW_VERSION. Any other change needs a new version, and a reader for the old one.
 *
 * Numbers are little-endian. Text is UTF-8 and NUL-terminated. Times are CLOCK_MONOTONIC nanoseconds. A "name" is an
 * absolute offset into the ring buffer `names`; 0 means no name.
 */
#ifndef SW_LAYOUT_H
#define SW_LAYOUT_H

#include "record/layout_streams.h"

#define SW_MAGIC 0x0a43455257415453LL /* "STAWREC\n" */
#define SW_NEVER (1LL << 59)          /* an infinite duration: the timeout is disabled */

SW_CONSTANTS() {
  SW_VALUE(SW_VERSION, 2)
  SW_VALUE(SW_MAX_SECTIONS, 63)
  SW_VALUE(SW_MAX_GPUS, 16)
  SW_VALUE(SW_INCIDENT_RING_SIZE, 16)
  SW_VALUE(SW_MAX_LOG_LINES, 8)
  SW_VALUE(SW_MAX_CALL_SITES, 1024)
  SW_VALUE(SW_DURATION_BUCKET_COUNT, 8)
  SW_VALUE(SW_NAME_BYTES, 1 << 19)
  SW_VALUE(SW_MAX_NAME_BYTES, 4096)
};

/* record.c registers each section in the directory. Append new sections at the end. */
SW_ENUM(sw_section) {
  SW_ITEM(SW_SECTION_HEADER)
  SW_ITEM(SW_SECTION_SETTINGS)
  SW_ITEM(SW_SECTION_CALLS)
  SW_ITEM(SW_SECTION_RESULTS)
  SW_ITEM(SW_SECTION_POLICY_DECISION)
  SW_ITEM(SW_SECTION_REPORTER_OUTPUT)
  SW_ITEM(SW_SECTION_INCIDENTS)
  SW_ITEM(SW_SECTION_DIAGNOSES)
  SW_ITEM(SW_SECTION_GPUS)
  SW_ITEM(SW_SECTION_LOG)
  SW_ITEM(SW_SECTION_CONTEXTS)
  SW_ITEM(SW_SECTION_THREADS)
  SW_ITEM(SW_SECTION_STREAMS)
  SW_ITEM(SW_SECTION_CALLBACKS)
  SW_ITEM(SW_SECTION_SITES)
  SW_ITEM(SW_SECTION_NAMES)
  SW_ITEM(SW_SECTION_REPORTS)
  SW_ITEM(SW_SECTION_OVERFLOW_BUFFERS)
  SW_ITEM(SW_SECTION_LAUNCHES)
};

SW_ENUM(sw_kind) {
  SW_NAMED_ITEM(SW_KIND_STALL, "stall")
  SW_NAMED_ITEM(SW_KIND_DEADLOCK, "deadlock")
  SW_NAMED_ITEM(SW_KIND_HOST_HANG, "idle")
  SW_NAMED_ITEM(SW_KIND_FATAL, "fatal")
  SW_NAMED_ITEM(SW_KIND_ABORT, "abort")
  SW_NAMED_ITEM(SW_KIND_EXIT, "exit")
  SW_ITEM(SW_KINDS)
};

SW_ENUM(sw_state) {
  SW_NAMED_ITEM(SW_STATE_RUNNING, "running")
  SW_NAMED_ITEM(SW_STATE_STALLED, "stalled")
  SW_NAMED_ITEM(SW_STATE_DEADLOCKED, "deadlocked")
  SW_NAMED_ITEM(SW_STATE_HOST_HANG, "idle")
  SW_NAMED_ITEM(SW_STATE_FAILED, "failed")
  SW_NAMED_ITEM(SW_STATE_EXITING, "exiting")
  SW_NAMED_ITEM(SW_STATE_SUSPENDED,
                "suspended") /* locked by cuda-checkpoint; a stopped process cannot record its state */
};

SW_CONSTANTS() {
  SW_VALUE(SW_EXIT_STALL, 81)
  SW_ITEM(SW_EXIT_DEADLOCK)
  SW_ITEM(SW_EXIT_PROGRAM)
  SW_ITEM(SW_EXIT_HARDWARE)
};

SW_ENUM(sw_on_fatal) {
  SW_ITEM(SW_ON_FATAL_REPORT)
  SW_ITEM(SW_ON_FATAL_EXIT_UNLESS_INTERACTIVE)
  SW_ITEM(SW_ON_FATAL_EXIT)
};
SW_ENUM(sw_markers) {
  SW_ITEM(SW_MARKERS_OFF)
  SW_ITEM(SW_MARKERS_AUTO)
  SW_ITEM(SW_MARKERS_ALL)
};

SW_ENUM(sw_action) {
  SW_ITEM(SW_ACTION_NONE)
  SW_ITEM(SW_ACTION_EXIT)  /* request an exit through the job's runtime */
  SW_ITEM(SW_ACTION_FORCE) /* call _exit */
};

/* The reason for the action in a policy decision. */
SW_ENUM(sw_reason) {
  SW_ITEM(SW_REASON_HEALTHY)
  SW_ITEM(SW_REASON_KILL_AFTER)
  SW_ITEM(SW_REASON_KILL_IDLE_AFTER)
  SW_ITEM(SW_REASON_ON_FATAL)
  SW_ITEM(SW_REASON_GRACE_OFF)
  SW_ITEM(SW_REASON_INTERACTIVE)
  SW_ITEM(SW_REASON_ABORT)
  SW_ITEM(SW_REASON_SLOW_EXIT)
  SW_ITEM(SW_REASON_HOOKS_BLOCKED)
  SW_ITEM(SW_REASON_DRIVER_BLOCKED)
  SW_ITEM(SW_REASON_JVM_UNRESPONSIVE)
  SW_ITEM(SW_REASON_NOT_RECORDED) /* the record has version 1, which stores no reason */
};

/* Bit flags for the watchdog's requests to the Java reporter, in the job's JVM or in the helper. */
SW_CONSTANTS() {
  SW_VALUE(SW_REQUEST_WARM_UP, 1) /* a report may be requested soon */
  SW_VALUE(SW_REQUEST_REPORT, 2)
  SW_VALUE(SW_REQUEST_DEADLOCK_CHECK, 4) /* check for a deadlock */
  SW_VALUE(SW_REQUEST_EXIT, 8)
  SW_VALUE(SW_REQUEST_HOOK_STATUS, 16)    /* query the state of the shutdown hooks */
  SW_VALUE(SW_REQUEST_CLASSIFICATION, 32) /* classify a job with no GPU work and no host I/O */
  SW_VALUE(SW_REQUEST_SNAPSHOT, 64)       /* write a report without logging, in case this rank is killed */
  SW_VALUE(SW_REQUEST_BRIEF, 128)         /* other processes are waiting for a helper permit */
};

/* Bit flags for the reporter's response. SW_REQUEST_CLASSIFICATION gets one of the last three, or none if inconclusive.
 */
SW_CONSTANTS() {
  SW_VALUE(SW_RESPONSE_HOOKS_BLOCKED, 2)
  SW_VALUE(SW_RESPONSE_HOOKS_DONE, 4)
  SW_VALUE(SW_RESPONSE_DELEGATE, 8) /* delegate the request to the helper */
  SW_VALUE(SW_RESPONSE_COMPUTING, 16)
  SW_VALUE(SW_RESPONSE_WAITING_FOR_WORK, 32)
  SW_VALUE(SW_RESPONSE_HOST_HANG, 64) /* the job is blocked or spinning in the middle of a task */
};

SW_STRUCT(sw_section_entry) {
  SW_FIELD(uint32_t, section);
  SW_FIELD(uint32_t, offset);
  SW_FIELD(uint32_t, stride);
  SW_FIELD(uint32_t, count);
};

/* The first three members are identical in every version. */
SW_STRUCT(sw_directory) {
  SW_FIELD(int64_t, magic);
  SW_FIELD(int32_t, version); /* written last */
  SW_FIELD(int32_t, size);
  SW_FIELD(struct sw_section_entry, section_entries, [SW_MAX_SECTIONS]); /* terminated by an entry with stride 0 */
};

/*
 * Built by Java, and copied into the record so that the record is self-describing. `calls` and `results` are separate
 * sections.
 */
SW_STRUCT(sw_settings) {
  SW_FIELD(int64_t, timeout_ns);
  SW_FIELD(int64_t, kill_after_ns);
  SW_FIELD(int64_t, kill_idle_after_ns);
  SW_FIELD(int64_t, grace_ns);
  SW_FIELD(int64_t, exit_timeout_ns);
  SW_FIELD(int64_t, idle_timeout_ns); /* 0 for idle-timeout=auto */
  SW_FIELD(int32_t, driver_probe);
  SW_FIELD(int32_t, on_fatal);
  SW_FIELD(int32_t, gpu_dump);
  SW_FIELD(int32_t, markers);
  SW_FIELD(int32_t, inspect);
  SW_FIELD(int32_t, retain_record);
  SW_FIELD(int32_t, call_count);
  SW_FIELD(int32_t, result_count);
  SW_FIELD(char, summary, [256]);
  SW_FIELD(char, runtime, [128]);
  SW_FIELD(char, program, [128]);
  SW_FIELD(char, record_directory, [1024]);
  SW_FIELD(char, report_dir, [1024]);
  SW_FIELD(char, on_incident, [1024]);
  SW_FIELD(char, helper_command, [4096]); /* the helper's arguments, each NUL-terminated */
  SW_FIELD(char, variables, [2048]);      /* names of the environment variables to store, each NUL-terminated */
  SW_FIELD(char,
           world_size_variables, [256]); /* names of the variables that give the rank count, each NUL-terminated */
  SW_FIELD(struct sw_call, calls, [SW_MAX_CALLS]);
  SW_FIELD(struct sw_result, results, [SW_MAX_RESULTS]);
};

SW_STRUCT(sw_header) {
  SW_FIELD(int32_t, pid);
  SW_FIELD(int32_t, driver_version);
  SW_FIELD(int64_t, started_at);
  SW_FIELD(uint64_t, pid_namespace);
  SW_FIELD(int64_t, heartbeat_at); /* the watchdog's last poll */
  SW_FIELD(int64_t, wall_offset);  /* added to a monotonic time, gives nanoseconds since the Unix epoch */
  SW_FIELD(int64_t, progress_at);  /* the last GPU progress */
  SW_FIELD(int64_t, lost_time_ns); /* total time in a stall, deadlock, host hang or failed state */
  SW_FIELD(int32_t, state);
  SW_FIELD(int32_t, termination_code);
  SW_FIELD(int32_t, has_exited);
  SW_FIELD(int32_t, exit_code);
  SW_FIELD(int32_t, jvm_unresponsive);
  SW_FIELD(int32_t, thread_slot_count);
  SW_FIELD(int32_t, incident_count);
  SW_FIELD(int32_t, log_count);
  SW_FIELD(int32_t, is_rank);
  SW_FIELD(int32_t, unused);
  SW_FIELD(uint64_t, names_end);
  SW_FIELD(uint64_t, unmonitored_calls);
  SW_FIELD(uint64_t, failed_launches);
  SW_FIELD(uint64_t, sticky_error_count);
  SW_FIELD(uint64_t, incidents_by_kind, [SW_KINDS]);
  SW_FIELD(uint64_t, error_counts,
           [SW_MAX_RESULTS + 1]); /* indexed like settings.results; the last entry counts all other codes */
  SW_FIELD(uint64_t, slow_call_counts, [SW_GROUPS][SW_DURATION_BUCKET_COUNT]); /* calls longer than 250 ms << (2 *
                                                                                  bucket), not cumulative */
  SW_FIELD(int64_t, call_time_ns, [SW_GROUPS]);     /* sampled for calls shorter than a heartbeat interval */
  SW_FIELD(uint8_t, stream_used, [SW_MAX_STREAMS]); /* lets a reader skip unused streams */
  SW_FIELD(char, host, [64]);
  SW_FIELD(char, environment, [4096]); /* NAME=value entries, each NUL-terminated */
  SW_FIELD(struct sw_failure, last_failure);
  SW_FIELD(int64_t, start_ticks); /* starttime in /proc/self/stat: clock ticks since boot */
};

/* The termination policy's next action if nothing changes. The watchdog stores it at each poll. */
SW_STRUCT(sw_decision_entry) {
  SW_FIELD(uint32_t, sequence); /* seqlock counter; odd during a write */
  SW_FIELD(int32_t, action);
  SW_FIELD(int32_t, reason);
  SW_FIELD(int32_t, exit_code);
  SW_FIELD(int32_t, deferred); /* host progress has deferred the action, and does so while it continues */
  SW_FIELD(int64_t, delay_ns); /* nanoseconds from the last poll to the action */
};

/* The fields that the Java reporter writes, in the job's JVM or in the helper. */
SW_STRUCT(sw_reporter_output) {
  SW_FIELD(int32_t, last_reported_incident); /* the number of the last incident that the reporter has processed */
  SW_FIELD(int32_t, reports);                /* the number of reports written */
  SW_FIELD(int32_t, helper_response);        /* the helper's SW_RESPONSE_* flags */
  SW_FIELD(int32_t, deadlock_confirmed);     /* 1 while a deadlock is open; written after the next two members */
  SW_FIELD(int32_t, deadlock_thread);
  SW_FIELD(char, deadlock_description, [456]);
  SW_FIELD(char, snapshot_path, [1024]); /* the JSON file written for SW_REQUEST_SNAPSHOT */
  SW_FIELD(char, stack, [4096]); /* NUL-terminated Java frames of the call that began at stack_start on stack_thread */
  SW_FIELD(int64_t, stack_start);
  SW_FIELD(int64_t, stack_thread);
};

SW_STRUCT(sw_incident) {
  SW_FIELD(uint32_t, number); /* starts at 1; 0 while the entry is written */
  SW_FIELD(int32_t, kind);
  SW_FIELD(int32_t, code);
  SW_FIELD(int32_t, tid);
  SW_FIELD(uint16_t, thread);
  SW_FIELD(uint16_t, call);
  SW_FIELD(int32_t, is_logged); /* 0 while the rate limit suppresses the incident */
  SW_FIELD(int64_t, time_ns);
  SW_FIELD(int64_t, age_ns);
  SW_FIELD(int64_t, timeout_ns);
  SW_FIELD(int64_t, closed_at);
  SW_FIELD(char, message, [456]);
  SW_FIELD(int32_t, signal); /* the signal of a crash */
};

/* The cause that the reporter diagnosed for an incident, for readers that cannot inspect the process. */
SW_STRUCT(sw_diagnosis) {
  SW_FIELD(uint32_t, number); /* the incident's number; 0 while the entry is written */
  SW_FIELD(char, cause, [32]);
  SW_FIELD(char, text, [700]);
  SW_FIELD(char, advice, [400]);
};

SW_STRUCT(sw_gpu) {
  SW_FIELD(int32_t, init_state);
  SW_FIELD(int32_t, major);
  SW_FIELD(int32_t, minor);
  SW_FIELD(int32_t, pageable_memory_access);
  SW_FIELD(uint8_t, uuid, [16]);
  SW_FIELD(char, name, [96]);
  SW_FIELD(int32_t, mps_enabled); /* 1 if the process shares the GPU through MPS */
  SW_FIELD(char, padding, [60]);
};

SW_STRUCT(sw_log_line) {
  SW_FIELD(int64_t, time_ns);
  SW_FIELD(int32_t, tid);
  SW_FIELD(int32_t, unused);
  SW_FIELD(char, text, [240]);
};

SW_STRUCT(sw_site) { SW_FIELD(char, text, [160]); };

SW_STRUCT(sw_report) { SW_FIELD(char, path, [1024]); /* the path of the JSON file */ };

/*
 * Indexes into `incidents` after its ring buffer. These entries prevent a burst of one kind from evicting other kinds.
 */
SW_CONSTANTS() {
  SW_VALUE(SW_FIRST_INCIDENT, SW_INCIDENT_RING_SIZE)
  SW_ITEM(SW_LATEST_OF_KIND)
  SW_VALUE(SW_INCIDENT_ENTRIES, SW_LATEST_OF_KIND + SW_KINDS)
};

/* The order of the sections in this build. Readers must locate sections through the directory. */
SW_STRUCT(sw_record) {
  SW_FIELD(struct sw_directory, directory);
  SW_FIELD(struct sw_header, header);
  SW_FIELD(struct sw_settings, settings);
  SW_FIELD(struct sw_decision_entry, policy_decision);
  SW_FIELD(struct sw_reporter_output, reporter_output);
  SW_FIELD(struct sw_incident, incidents, [SW_INCIDENT_ENTRIES]);
  SW_FIELD(struct sw_diagnosis, diagnoses, [SW_KINDS]); /* indexed by incident kind */
  SW_FIELD(struct sw_gpu, gpus, [SW_MAX_GPUS]);
  SW_FIELD(struct sw_log_line, log, [SW_MAX_LOG_LINES]);
  SW_ALIGNED_FIELD(struct sw_context, contexts, [SW_MAX_CONTEXTS]);
  SW_FIELD(struct sw_thread, threads, [SW_MAX_THREADS]);
  SW_FIELD(struct sw_stream, streams, [SW_MAX_STREAMS]);
  SW_FIELD(struct sw_overflow_buffer, overflow_buffers, [SW_OVERFLOW_BUFFER_COUNT]);
  SW_FIELD(struct sw_launches, launches);
  SW_FIELD(struct sw_callback, callbacks, [SW_MAX_CALLBACKS]);
  SW_FIELD(struct sw_site, sites, [SW_MAX_CALL_SITES]);
  SW_FIELD(char, names, [SW_NAME_BYTES]);
  SW_FIELD(struct sw_report,
           reports, [SW_INCIDENT_RING_SIZE]); /* a ring buffer, indexed by the report count in reporter_output */
};

#endif
