# staffing.dsl: everyone works five days in a row
size Days = 7
param needed[Days] = [17, 13, 15, 19, 14, 16, 11]
var starting[Days] integer >= 0

minimize sum(starting)
subject to
    cover: sum(starting[(d - k) % Days] for k in range(5)) >= needed[d] for d in Days
