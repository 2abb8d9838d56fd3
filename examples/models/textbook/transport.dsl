# transport.dsl: ship from plants to markets
set Plants = {"Seattle", "San Diego"}
set Markets = {"New York", "Chicago", "Topeka"}
data capacity[Plants] = {"Seattle": 350, "San Diego": 600}
data miles[Plants, Markets] = {
    "Seattle": {"New York": 2.5, "Chicago": 1.7, "Topeka": 1.8},
    "San Diego": {"New York": 2.5, "Chicago": 1.8, "Topeka": 1.4},
}
param freight = 0.09
param demand[Markets] = [325, 300, 275]
var ship[Plants, Markets] >= 0

minimize sum(freight * miles[p, m] * ship[p, m] for p in Plants for m in Markets)
subject to
    supply: sum(ship[p, :]) <= capacity[p] for p in Plants
    meet: sum(ship, axis=0) >= demand
