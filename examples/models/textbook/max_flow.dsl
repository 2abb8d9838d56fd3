# max_flow.dsl: the most that a network can carry
set Nodes = {"s", "a", "b", "c", "d", "t"}
set Arcs in Nodes * Nodes = {
    ("s", "a"), ("s", "b"), ("b", "a"), ("a", "c"), ("c", "b"), ("b", "d"), ("d", "c"), ("c", "t"), ("d", "t"),
}
data source = "s"
data sink = "t"
param capacity[Arcs] >= 0 = [16, 13, 4, 12, 9, 14, 7, 20, 4]
var flow[Arcs] in [0, capacity]

maximize sum(flow[source, :])
subject to
    conserve: sum(flow[i, n] for i in Nodes if (i, n) in Arcs) == sum(flow[n, :])
        for n in Nodes - {source, sink}
