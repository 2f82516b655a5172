/**
 * Stack frames, and the rules that recognize the frames of known libraries. Pure: no I/O, no JNI.
 *
 * <p>To support a library, add one class such as {@link io.stallwatch.analysis.frames.KafkaRules},
 * list it in {@link io.stallwatch.analysis.frames.FrameRules}, and add a fixture to the test
 * resources' {@code host-evidence} directory.
 */
@NullMarked
package io.stallwatch.analysis.frames;

import org.jspecify.annotations.NullMarked;
