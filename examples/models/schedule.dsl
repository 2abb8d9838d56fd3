# schedule.dsl: run each job once, when electricity is cheap
size T = 48
set Jobs
set Machines
data length[Jobs]
data first[Jobs]
data last[Jobs]
data power[Jobs]
data use[Jobs]
data capacity[Machines]
set Starts = {(j, m, t) for j in Jobs for m in Machines for t in T if first[j] <= t <= last[j] - length[j]}
param price[T]
var start[Starts] binary

let draw[t in T] = sum(power[j] * start[j, m, s] for (j, m, s) in Starts if s <= t < s + length[j])

minimize 0.5 * price @ draw
subject to
    once: sum(start[j, m, t] for (j, m, t) in Starts if j == job) == 1 for job in Jobs
    room: sum(use[j] * start[j, m, s] for (j, m, s) in Starts if m == machine and s <= t < s + length[j])
        <= capacity[machine] for machine in Machines for t in T
