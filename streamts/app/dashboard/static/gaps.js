// Where a line is interrupted. A bar without a tick is no gap, but an unusually long silence is.

const GAP_SPACING_RATIO = 20;

/**
 * Return the indices of the defined buckets of `column`, in groups that no gap interrupts.
 * @param {Series} series
 * @param {string} column
 * @param {number} timeout
 * @param {Interval[]} outages No line is drawn in these.
 */
export function splitSegments({ starts, ends, lows }, column, timeout, outages) {
  const indices = [...starts.keys()].filter(
    (index) => lows[column][index] != null && !isInOutage(outages, starts[index], ends[index]),
  );
  const { spacings, maxSpacing } = computeSpacings(starts, ends, indices, timeout);
  /** @type {number[][]} */
  const segments = [];
  for (const [position, index] of indices.entries()) {
    const previousEnd = ends[indices[position - 1]];
    const hasOutage = outages.some(([start, end]) => previousEnd <= start && end <= starts[index]);
    if (position === 0 || hasOutage || spacings[position - 1] > maxSpacing) segments.push([]);
    segments[segments.length - 1].push(index);
  }
  return segments;
}

/**
 * Return the intervals longer than `timeout` in which `column` has no value.
 * @param {Series} series
 * @param {string} column
 * @param {number} timeout
 * @returns {Interval[]}
 */
export function findOutages({ starts, ends, lows }, column, timeout) {
  /** @type {Interval[]} */
  const intervals = [];
  let previousEnd = starts[0];
  for (const [index, value] of lows[column].entries()) {
    if (value == null) continue;
    intervals.push([previousEnd, starts[index]]);
    previousEnd = ends[index];
  }
  intervals.push([previousEnd, ends[ends.length - 1]]);
  return intervals.filter(([start, end]) => end - start > timeout);
}

/**
 * @param {Interval[]} outages
 * @param {number} start
 * @param {number} end
 */
export function isInOutage(outages, start, end) {
  return outages.some((outage) => outage[0] < start && end < outage[1]);
}

/**
 * Return the time from each bucket of `indices` to the next, and the longest that is not a gap.
 * @param {number[]} starts
 * @param {number[]} ends
 * @param {number[]} indices
 * @param {number} timeout
 */
export function computeSpacings(starts, ends, indices, timeout) {
  const spacings = indices
    .slice(1)
    .map((index, position) => starts[index] - ends[indices[position]]);
  const median = spacings.toSorted((x, y) => x - y)[(spacings.length - 1) >> 1] ?? 0;
  return { spacings, maxSpacing: Math.max(timeout, GAP_SPACING_RATIO * median) };
}

/**
 * Return the index of the bucket nearest to `time`, or -1 if none is within `maxDistance`.
 * @param {number[]} starts
 * @param {number[]} ends
 * @param {number[]} indices
 * @param {number} time
 * @param {number} maxDistance
 */
export function findNearest(starts, ends, indices, time, maxDistance) {
  let [nearest, minDistance] = [-1, maxDistance];
  for (const index of indices) {
    const distance = Math.max(starts[index] - time, time - ends[index]);
    if (distance <= minDistance) [nearest, minDistance] = [index, distance];
  }
  return nearest;
}
