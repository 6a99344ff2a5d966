import numpy as np

import streamts as st
from tests.oracles import register_oracle


@register_oracle(st.Threshold)
def compute_threshold(op, x):
    if op.below is None:
        is_breach, is_recovered = x > op.above, x <= op.above if op.clear is None else x < op.clear
    else:
        is_breach, is_recovered = x < op.below, x >= op.below if op.clear is None else x > op.clear
    duration, cooldown = (op.rows_in("", span, 0) for span in (op.min_duration, op.cooldown))
    fired, cleared = np.zeros((2, len(x)), bool)
    for t in range(len(x)):
        active = fired.sum() > cleared.sum()
        last_normal_row = max(np.flatnonzero(~is_breach[:t] & np.isfinite(x[:t])), default=-1)
        if is_breach[t] and not active and not fired[max(t - cooldown + 1, 0) :].any():
            breach_start_row = last_normal_row + 1 + is_breach[last_normal_row + 1 :].argmax()
            fired[t] = t - breach_start_row + 1 >= duration
        cleared[t] = active and is_recovered[t]
    active = fired.cumsum() > cleared.cumsum()
    return {"fired": fired, "cleared": cleared, "active": active, "value": x}


@register_oracle(st.Alert)
def compute_alert(op, x):
    threshold = st.Threshold(above=0, min_duration=op.min_duration, cooldown=op.cooldown)
    fields = compute_threshold(threshold.copy_for_graph(op.every), abs(x))
    return {name: fields[name] for name in ("fired", "cleared", "active")}
