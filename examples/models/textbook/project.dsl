# project.dsl: finish as early as the order of tasks allows
set Tasks = {"dig", "pour", "frame", "wire", "roof", "paint"}
set Before = {("dig", "pour"), ("pour", "frame"), ("frame", "wire"), ("frame", "roof"), ("wire", "paint")}
param days[Tasks] >= 0 = {"dig": 2, "pour": 4, "frame": 10, "wire": 7, "roof": 6, "paint": 3}
var start[Tasks] >= 0

minimize max(start[t] + days[t] for t in Tasks)
subject to
    order: start[a] + days[a] <= start[b] for a, b in Before
