# Purchases only: UCI Online Retail (Chen et al. 2012, CC BY 4.0).
# From https://archive.ics.uci.edu/dataset/352/online+retail, as CSV. Its .xlsx is read too.
#   recmill run --config examples/retail.yaml --from 2011-11-29 --to 2011-11-30
name: retail
timezone: Europe/London
home: .recmill/retail
events:
  path: ../../shared/data/retail/online_retail.csv.gz
  user: CustomerID
  item: StockCode
  time: InvoiceDate
  where: Quantity > 0 and CustomerID is not null  # No returns, and no anonymous sales.
  context: [Country]
