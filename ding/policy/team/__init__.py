"""Teams: any algorithm for each kind of agent, and QMIX over all of them."""
