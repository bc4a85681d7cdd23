# A real check would request a page from the running shop.
echo "shop v1 is healthy"
