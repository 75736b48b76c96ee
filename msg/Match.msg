# A node that matches a query.

Node node
Place[] places       # innermost first
Evidence[] evidence  # for the node's name, attributes, edges and places
