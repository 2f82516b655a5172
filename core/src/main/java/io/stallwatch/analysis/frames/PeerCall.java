package io.stallwatch.analysis.frames;

/**
 * A call into a communication library.
 *
 * @param name as reports print it, such as "MPI_Barrier"
 * @param waitsForPeers false for a local call, such as MPI_Wtime
 */
record PeerCall(String name, boolean waitsForPeers) {}
