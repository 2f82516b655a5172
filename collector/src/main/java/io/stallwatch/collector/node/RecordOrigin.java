package io.stallwatch.collector.node;

import java.nio.file.attribute.UserPrincipal;

/**
 * The attributes, other than the pid, that match a record file to a process.
 *
 * @param startTicks the writer's start time in clock ticks since boot; 0 up to release 0.2.0
 */
public record RecordOrigin(String fileName, UserPrincipal owner, long startTicks) {}
