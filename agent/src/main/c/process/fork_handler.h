#ifndef SW_FORK_HANDLER_H
#define SW_FORK_HANDLER_H

/* The child handler for pthread_atfork. Turns monitoring off, unless the parent has used neither CUDA nor a JVM. */
void sw_reset_in_forked_child(void);

/* Calls sw_reset_in_forked_child if the calling process is a child for which no fork handlers ran. */
void sw_detect_fork(void);

#endif
