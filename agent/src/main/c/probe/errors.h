#ifndef SW_ERRORS_H
#define SW_ERRORS_H

#include "hook/driver.h"
#include "probe/thread_context.h"

/* Records the version of `driver` and registers its log callback. Call on the driver's first call. */
void sw_initialize_driver_logging(struct sw_driver *driver);

/* Returns true if `code` is a result that every call returns once CUDA has failed or shut down. */
bool sw_is_sticky_error(int code);

bool sw_is_first_fatal_error(int code);

/* Reclassifies CUDA_ERROR_UNKNOWN as fatal if the GPU is lost. Call before sw_record_call_failure. */
void sw_classify_unknown_error(const struct sw_driver *driver, int code);

/*
 * Records a call that failed with `code`. `operand` is the name that the call referred to, or NULL; `launch` is set
 * for a kernel launch.
 */
void sw_record_call_failure(struct sw_thread_context *thread_context, const struct sw_call_record *call_record,
                            int code, const char *operand, const struct sw_op *launch);

/*
 * A call has returned without an error on a thread with has_open_failure. Removes the thread's last failure from the
 * record if the job has recovered: the same call has now succeeded, or the thread has gone on to launch or copy.
 */
void sw_record_call_success(struct sw_thread_context *thread_context, const struct sw_binding *binding);

/* Returns the exit code for the first fatal error, or 0 if there has been none. Signal-safe. */
int sw_get_fatal_exit_code(void);

/* If another thread is raising the incident of the first fatal error, waits until it has. Signal-safe. */
void sw_wait_for_fatal_incident(void);

/* Suppresses incidents for later fatal errors, because Stallwatch is about to destroy the context. */
void sw_suppress_fatal_incidents(void);

/* Logs the deferred warning if the thread's last result, which the job has now received, was an invalid context. */
void sw_flush_context_warning(struct sw_thread_context *thread_context);

/* If the process exits with a nonzero `status` and the thread's last call failed, logs that failure. */
void sw_log_failure_at_exit(const struct sw_thread_context *thread_context, int status);

/* Appends `failure` and its operand to `text`, for example "cuMemAlloc returned 2 (CUDA_ERROR_OUT_OF_MEMORY)". */
void sw_append_failure(struct sw_string_buffer *text, const struct sw_failure *failure);

/* Appends the last message, if any, that the driver logged on thread `tid` at or after min_time_ns. */
void sw_append_driver_message(struct sw_string_buffer *text, int32_t tid, int64_t min_time_ns);

#endif
