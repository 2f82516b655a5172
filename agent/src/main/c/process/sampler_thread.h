#ifndef SW_SAMPLER_THREAD_H
#define SW_SAMPLER_THREAD_H

void *sw_run_sampler_thread(void *unused);

#endif
