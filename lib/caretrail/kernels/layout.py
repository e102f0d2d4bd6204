"""Force-directed layout of a network."""

import numpy as np

from caretrail.arrays import Array
from caretrail.kernels.jit import compile_kernel


@compile_kernel
def apply_spring_layout(
    positions: Array, radii: Array, sources: Array, targets: Array, step_count: int
) -> None:
    """Update the [node, axis] `positions` in place by Fruchterman and Reingold's algorithm.

    Forces depend on the gaps between circles of the given `radii`. Each node is also attracted to the origin.
    """
    node_count = len(positions)
    for step in range(step_count):
        forces = -0.35 * positions
        for i in range(node_count):
            for j in range(i):
                dx, dy = positions[i, 0] - positions[j, 0], positions[i, 1] - positions[j, 1]
                distance = np.sqrt(dx * dx + dy * dy) + 1e-9
                repulsion = 1 / (max(distance - radii[i] - radii[j], 0.05) * distance)
                forces[i, 0], forces[i, 1] = forces[i, 0] + repulsion * dx, forces[i, 1] + repulsion * dy
                forces[j, 0], forces[j, 1] = forces[j, 0] - repulsion * dx, forces[j, 1] - repulsion * dy
        for edge in range(len(sources)):
            i, j = sources[edge], targets[edge]
            dx, dy = positions[i, 0] - positions[j, 0], positions[i, 1] - positions[j, 1]
            distance = np.sqrt(dx * dx + dy * dy) + 1e-9
            attraction = 1.5 * max(distance - radii[i] - radii[j], 0.0) ** 2 / distance
            forces[i, 0], forces[i, 1] = forces[i, 0] - attraction * dx, forces[i, 1] - attraction * dy
            forces[j, 0], forces[j, 1] = forces[j, 0] + attraction * dx, forces[j, 1] + attraction * dy
        max_displacement = 0.02 + 0.2 * np.sqrt(node_count) * (1 - step / step_count) ** 3
        for i in range(node_count):
            magnitude = max(np.sqrt(forces[i, 0] ** 2 + forces[i, 1] ** 2), max_displacement)
            positions[i, 0] += forces[i, 0] * max_displacement / magnitude
            positions[i, 1] += forces[i, 1] * max_displacement / magnitude
